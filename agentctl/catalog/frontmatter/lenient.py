"""Parses frontmatter that is not valid YAML, by splitting it at its keys and parsing each part."""

import re
from collections.abc import Iterator
from itertools import pairwise

import yaml
from msgspec.structs import replace

from agentctl.catalog import tool_lists
from agentctl.catalog.frontmatter.entries import (
    Entry,
    entry_from_pair,
    is_blank_or_comment,
    raw_text,
    split_lines,
    split_trailer,
)
from agentctl.catalog.frontmatter.keys import (
    DENIED,
    KNOWN_KEYS,
    RESTRICTIONS,
    TEXT_KEYS,
    TOOLS,
    canonical_key,
    restriction_on_line,
)
from agentctl.catalog.frontmatter.strict_yaml import Pair, load_pairs
from agentctl.core.errors import InvalidInput

_KEY_LINE = re.compile(
    r"""(?P<indent>\s*)["']?(?P<key>(?i:(?:dis)?allowed )?\w[\w.-]*)["']?[ \t]*(?P<sign>[:：=])"""
)
_BULLET = re.compile(r"^\s*[-*+•](?:\s+|$)")
_COMMENT = re.compile(r"(?:^|\s)#.*")
# Words that start the lines of an example dialogue, which is part of a description.
_DIALOGUE = ("user", "assistant", "context", "example", "examples", "commentary", "note")


def key_on_line(line: str) -> str | None:
    """The key that a line sets, however it is indented."""
    match = _KEY_LINE.match(line)
    if match is None:
        return None
    key = canonical_key(match["key"])
    # Only a known key is trusted without YAML's own colon and space: `https://...` is none.
    regular = match["sign"] == ":" and line[match.end() :][:1].isspace()
    return key if regular or key in KNOWN_KEYS else None


def parse_leniently(lines: list[str]) -> tuple[str, list[Entry]]:
    """Returns the comments before the first key, and the entries."""
    starts = _entry_starts(lines)
    opening = lines[: starts[0]] if starts else lines
    spans = pairwise([*starts, len(lines)])
    entries = [entry for start, end in spans for entry in _parse_entries(lines[start:end])]
    _reject_unparsed_restrictions(opening, entries)
    return _as_comments(opening), entries


def _entry_starts(lines: list[str]) -> list[int]:
    in_examples = _example_lines(lines)
    starts: list[int] = []
    seen: set[str] = set()
    in_description = False
    # Unknown keys after a description are keys only if no more of its prose follows them.
    undecided: list[int] = []
    for number, line in enumerate(lines):
        if is_blank_or_comment(line) or (line[0].isspace() and starts) or line.startswith("- "):
            continue
        key = None if in_description and number in in_examples else key_on_line(line)
        if in_description and not _ends_description(key, line, seen):
            if key and key[0].islower() and key not in _DIALOGUE and key not in seen:
                undecided.append(number)
            else:
                undecided.clear()
        elif key:
            starts += [*undecided, number]
            undecided.clear()
            seen.add(key)
            in_description = key == "description"
    return starts + undecided


def _ends_description(key: str | None, line: str, seen: set[str]) -> bool:
    return key in RESTRICTIONS or (key in KNOWN_KEYS and key not in seen and not line[0].isupper())


def has_example_parsed_as_keys(pairs: list[Pair]) -> bool:
    """Whether YAML ended an unquoted description at an example, whose lines look like keys."""
    nodes = {pair.key.value.casefold(): pair.node for pair in pairs}
    description = nodes.get("description")
    if not isinstance(description, yaml.ScalarNode) or description.style:
        return False
    return _opens_example(description.value) or {"user", "assistant"} <= nodes.keys()


def _opens_example(text: str) -> bool:
    return text.rfind("<example>") > text.rfind("</example>")


def _example_lines(lines: list[str]) -> set[int]:
    """The lines inside `<example>` blocks that are closed."""
    inside: set[int] = set()
    opened = None
    for number, line in enumerate(lines):
        if opened is not None and "</example>" in line:
            inside.update(range(opened + 1, number + 1))
            opened = None
        if _opens_example(line):
            opened = number
    return inside


def _parse_entries(lines: list[str]) -> Iterator[Entry]:
    if entry := _parse_as_yaml(lines):
        yield entry
        return
    # A key indented by mistake would otherwise be read as part of the value above it.
    nested = not _after_key(lines[0]).strip()
    wanted = RESTRICTIONS if nested else (*RESTRICTIONS, *TEXT_KEYS)
    in_examples = _example_lines(lines)
    indented_keys = [
        number
        for number, line in enumerate(lines[1:], 1)
        if number not in in_examples
        and key_on_line(line) in wanted
        and line[0].isspace()
        and (key_on_line(line) in RESTRICTIONS or line.lstrip()[0].islower())
    ]
    for start, end in pairwise([0, *indented_keys, len(lines)]):
        yield _recover_entry(lines[start:end])


def _parse_as_yaml(lines: list[str]) -> Entry | None:
    pairs = load_pairs("".join(lines))
    if pairs is None or len(pairs) != 1 or lines[0][0].isspace():
        return None
    entry = entry_from_pair(pairs[0], lines)
    return None if entry.key != key_on_line(lines[0]) or contains_another_key(entry) else entry


def contains_another_key(entry: Entry) -> bool:
    """Whether YAML read another key's line as part of this value, as after an unclosed quote."""
    first, *rest = split_lines(entry.source)
    is_quoted = _after_key(first).lstrip().startswith(("|", ">", '"', "'"))
    indented = RESTRICTIONS if isinstance(entry.value, str) and not is_quoted else ()
    return any(
        key_on_line(line) in (indented if line[0].isspace() else KNOWN_KEYS) for line in rest
    )


def _recover_entry(lines: list[str]) -> Entry:
    key_lines, trailer = split_trailer(lines)
    key = key_on_line(key_lines[0]) or ""
    source = "".join(key_lines)
    warning = f"`{key}` is not valid YAML"
    if key not in ("description", DENIED):
        key_lines, stray = _split_stray(key_lines)
        if stray:
            trailer = _as_comments(stray) + trailer
            warning = f"the lines after `{key}` belong to no key and are ignored"
    value_lines = [_after_key(key_lines[0]), *key_lines[1:]]
    tidied = [f"{key}: {value_lines[0].lstrip(' ')}", *map(_with_plain_indent, key_lines[1:])]
    if entry := _parse_as_yaml(tidied):
        return replace(entry, source=source, trailer=entry.trailer + trailer, warning=warning)
    value = _tool_names(key, value_lines) if key in RESTRICTIONS else raw_text("".join(value_lines))
    return Entry(key, value, source, trailer, warning=warning)


def _split_stray(lines: list[str]) -> tuple[list[str], list[str]]:
    """Splits a value's lines from the unindented lines that do not continue it."""
    for number, (previous, line) in enumerate(pairwise(lines), 1):
        continues = line[0].isspace() or _BULLET.match(line) or previous.rstrip().endswith(",")
        if continues or is_blank_or_comment(line):
            continue
        if any(map(str.isspace, lines[:number])) and not line.startswith("<"):
            raise InvalidInput(
                f"The frontmatter runs on into prose: {line.strip()[:60]!r}.",
                "Put a `---` line between the frontmatter and the prompt.",
            )
        return lines[:number], lines[number:]
    return lines, []


def _tool_names(key: str, lines: list[str]) -> list[str]:
    items = [_BULLET.sub("", line) for line in lines[1:]]
    text = "\n".join(_COMMENT.sub("", line) for line in (lines[0], *items))
    if key == TOOLS:
        names = [name.strip("[]\"'“”‘’ \t\r\n") for name in tool_lists.parse_granted(text)]
        # A `*` among other text may be a bullet, so it does not grant every tool.
        return [name for name in names if name and (name != "*" or text.strip() == "*")]
    if re.search(r"(?:^|[\s\[,])\*\w", text):
        raise InvalidInput(
            f"`{DENIED}` uses a YAML alias in frontmatter that is not valid YAML.",
            "Write the names of the tools out.",
        )
    return tool_lists.parse_denied(text)


def _reject_unparsed_restrictions(opening: list[str], entries: list[Entry]) -> None:
    keys = {entry.key for entry in entries}
    unread = [line for entry in entries if entry.warning for line in split_lines(entry.source)[1:]]
    for line in (*opening, *unread):
        key = restriction_on_line(line)
        if key and key not in keys:
            raise InvalidInput(
                f"The frontmatter is not valid YAML, and {line.strip()[:60]!r} "
                "may be meant to limit the agent's tools.",
                f"Write `{key}: ...` at the start of a line of its own, outside any example.",
            )


def _after_key(line: str) -> str:
    match = _KEY_LINE.match(line)
    return line[match.end() :] if match else line


def _with_plain_indent(line: str) -> str:
    text = line.lstrip(" \t\xa0")
    return " " * len(line[: len(line) - len(text)].expandtabs(2)) + text


def _as_comments(lines: list[str]) -> str:
    return "".join(
        line if line.lstrip(" ").startswith("#") or not line.strip(" \r\n") else f"# {line}"
        for line in lines
    )
