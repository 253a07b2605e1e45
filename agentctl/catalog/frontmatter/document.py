"""Splits an agent file into frontmatter and body."""

import re
import textwrap

import msgspec
from msgspec.structs import replace

from agentctl.core.errors import InvalidInput

_OPENING = re.compile(r"(?P<indent>[ \t]*)-{3,}[ \t]*(?P<newline>\r\n|\n|\r)")
_ANY_FENCE = r"-{3,}[ \t]*(?P<newline>\r\n|\n|\r|\Z)"
_LINE_START = r"(?<=[\r\n])"
# A fence, perhaps some comments, and a key. A horizontal rule is followed by prose instead.
_LATER_OPENING = re.compile(rf"{_LINE_START}-{{3,}}[ \t]*[\r\n](?:\s|#[^\r\n]*+)*+[\w-]+:")
_AGENT_KEY = re.compile(rf"{_LINE_START}(?:name|description|tools):", re.IGNORECASE)
_TITLE = re.compile(r"(?:\s|#[^\r\n]*+|<!--.*?-->)*+", re.DOTALL)


class MissingFrontmatter(InvalidInput):
    def __init__(self, line: int | None = None) -> None:
        """`line` is where something like frontmatter starts, below other text."""
        message = "The file has no frontmatter."
        hint = "Begin it with three lines: `---`, `description: ...` and `---`."
        if line:
            message = f"The file has no frontmatter at its top, though line {line} starts one."
            hint = "Remove the text above that line, or move it into the prompt."
        super().__init__(message, hint)


class Document(msgspec.Struct, frozen=True):
    """A file's parts: `opening + header + closing + body`, dedented and with standard fences."""

    opening: str
    header: str
    closing: str
    body: str
    has_standard_fences: bool
    """Whether the original's fences were already where and how other tools expect them."""

    @property
    def newline(self) -> str:
        return self.opening.lstrip("- \t")


def split_document(text: str, *, allow_title: bool = True) -> Document:
    """With `allow_title`, headings and comments above the frontmatter become comments in it."""
    text = text.lstrip("\ufeff")
    blank = text[: len(text) - len(text.lstrip())]
    opening = _OPENING.match(text, max(blank.rfind("\n"), blank.rfind("\r")) + 1)
    if opening is None:
        if allow_title:
            return _split_below_title(text)
        raise MissingFrontmatter
    indent = opening["indent"]
    # Dashes indented further than the opening fence belong to a value.
    fence = re.compile(rf"{_LINE_START}[ \t]{{0,{len(indent)}}}{_ANY_FENCE}")
    closing = fence.search(text, opening.end())
    if closing is None:
        hint = "Put a `---` line between it and the prompt."
        raise InvalidInput("The frontmatter is never closed.", hint)
    header, body = text[opening.end() : closing.start()], text[closing.end() :]
    if indent:
        margin = re.compile(rf"(?:\A|{_LINE_START}){indent}")
        header, body = margin.sub("", header), margin.sub("", body)
    if header[:1] in (" ", "\t"):
        header = textwrap.dedent(with_unix_newlines(header)).replace("\n", opening["newline"])
    first, last = _standard_fence(opening), _standard_fence(closing)
    is_standard = text.startswith(first) and last == closing[0]
    return Document(first, header, last, body, is_standard)


def with_unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _split_below_title(text: str) -> Document:
    opening = _LATER_OPENING.search(text)
    if opening is None or not _AGENT_KEY.search(text, opening.start()):
        raise MissingFrontmatter
    title = text[: opening.start()]
    if not _TITLE.fullmatch(title):
        raise MissingFrontmatter(with_unix_newlines(title).count("\n") + 1)
    document = split_document(text[opening.start() :])
    lines = filter(None, map(str.strip, title.splitlines()))
    comments = (line if line.startswith("#") else f"# {line}" for line in lines)
    header = document.newline.join([*comments, document.header])
    return replace(document, header=header, has_standard_fences=False)


def _standard_fence(fence: re.Match[str]) -> str:
    return fence[0] if fence[0].rstrip() == "---" else f"---{fence['newline']}"
