"""Parses one file of instructions: its `paths`, its `@path` imports and its text."""

import re

import msgspec

from agentctl.catalog.frontmatter.document import split_document, with_unix_newlines
from agentctl.core.errors import InvalidInput

MAX_PATTERNS = 1000

_IMPORT = re.compile(r"(?:^|\s)@((?:[^\s\\]|\\ )+)")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_PATTERN = re.compile(r"(?:\{[^}]{0,4096}\}|[^,])+")
_BRACES = re.compile(r"\{([^{}]*)\}")


class InstructionText(msgspec.Struct, frozen=True):
    text: str
    """Without frontmatter, and without the HTML comments that stand on lines of their own."""
    imports: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


def parse_instructions(source: str) -> InstructionText:
    """Raises ValueError if `paths` cannot be used."""
    text, fields = _split_frontmatter(with_unix_newlines(source))
    paths = _patterns(fields.get("paths"))
    if "<!--" not in text and not re.search(r"(?<![^\W_])@", text):
        return InstructionText(text.strip(), (), paths)
    text, imports = _parse_markdown(text)
    return InstructionText(text.strip(), imports, paths)


def _split_frontmatter(text: str) -> tuple[str, dict[str, object]]:
    try:
        document = split_document(text, allow_title=False)
        from agentctl.catalog.frontmatter.parser import parse_frontmatter  # Few files have any.

        fields = parse_frontmatter(document.header).fields
    except InvalidInput:
        return text, {}
    # Two horizontal rules with prose between them are not frontmatter.
    return (document.body, fields) if fields else (text, {})


def _parse_markdown(text: str) -> tuple[str, tuple[str, ...]]:
    from markdown_it import MarkdownIt

    lines, prose, inline = text.split("\n"), [], MarkdownIt()
    # Parsing inside blocks is slow, so it is done only for those with an `@`.
    for token in reversed(MarkdownIt().disable("inline").parse(text)):
        if token.type == "inline" and "@" in token.content:
            parts = inline.parseInline(token.content)[0].children or ()
            prose.append("\n".join(part.content for part in parts if part.type == "text"))
        elif token.type == "html_block" and token.map and token.content.lstrip()[:4] == "<!--":
            start, end = token.map
            block = "\n".join(lines[start:end])
            rest = _COMMENT.sub(lambda found: "" if found[0].endswith("-->") else found[0], block)
            lines[start:end] = [rest] if rest.strip() else []
            prose.append(rest)
    written = (path for part in reversed(prose) for path in _IMPORT.findall(part))
    imports = (path.partition("#")[0].replace("\\ ", " ") for path in written)
    return "\n".join(lines), tuple(dict.fromkeys(filter(None, imports)))


def _patterns(value: object) -> tuple[str, ...]:
    """`paths` as `.gitignore` patterns; none if it covers everything."""
    if isinstance(value, str):
        # Globs without quotes are not YAML, so a list of them may have been read as text.
        lines = re.sub(r"(?s)\A\[(.*)\]\Z", r"\1", value.strip()).split("\n")
        value = [line.strip().removeprefix("- ") for line in lines]
    items = value if isinstance(value, list) else [value] if value else []
    if not all(isinstance(item, str) for item in items):
        raise ValueError("it is not a list of patterns")
    pending = [each.strip(" \"'") for item in items for each in _PATTERN.findall(str(item))][::-1]
    patterns = []
    while pending:
        pattern = pending.pop()
        if braces := _BRACES.search(pattern):
            before, after = pattern[: braces.start()], pattern[braces.end() :]
            pending += [before + part.strip() + after for part in reversed(braces[1].split(","))]
        else:
            # As in Claude Code, `src/**` is the folder `src` at any depth.
            patterns.append(re.sub(r"^\./", "/", pattern.removesuffix("/**")))
        if len(patterns) + len(pending) > MAX_PATTERNS:
            raise ValueError(f"it expands to more than {MAX_PATTERNS:,} patterns")
    if set(patterns) <= {"**", ""}:
        return ()
    from agentctl.permissions.paths import compile_gitignore  # RE2 is slow to load

    compile_gitignore(patterns)
    return tuple(filter(None, patterns))
