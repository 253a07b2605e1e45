"""Locates the flow and its frontmatter in a file, whether plain, Markdown or `workflow: |`."""

import re

import msgspec

from agentctl.flow.diagnostics import Reporter

_OPENING = re.compile(r"\s*-{3,}[ \t]*\n")
_CLOSING = re.compile(r"^-{3,}[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"^([A-Za-z_][\w-]*)[ \t]*:", re.MULTILINE)
_BLOCK_START = re.compile(r"workflow[ \t]*:[ \t]*[|>][-+0-9]*[ \t]*(?:#.*)?(?:\n|\Z)")
_BLOCK_END = re.compile(r"^[^\s#]", re.MULTILINE)
_HEADING = re.compile(
    r"^[ \t]*Workflow:[ \t]*$\n?(?:\s*```\w*[ \t]*\n)?", re.MULTILINE | re.IGNORECASE
)
_FIRST_INDENT = re.compile(r"(?:[ \t]*\n)*+([ \t]*)")
_UNESCAPED_QUOTE = re.compile(r'(?<!\\)"')
_FOREIGN = re.compile(r'^[ \t]*(workflow)[ \t]+"[^"\n]*"\s*\{', re.MULTILINE)


class FlowSource(msgspec.Struct, frozen=True):
    file: str
    """The name that messages use."""
    text: str


class FlowRegion(msgspec.Struct):
    """The offsets of the flow inside its file."""

    start: int
    end: int
    indent: str = ""
    """The indentation of a `workflow: |` block, which is removed from multi-line strings."""
    frontmatter: dict[str, tuple[int, int]] = {}
    """The start and end of each top-level key of the frontmatter, value included."""

    @property
    def is_plain(self) -> bool:
        """Whether the whole file is the flow, so that no prose is expected after it."""
        return self.start == 0


def normalise(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def locate_flow(report: Reporter) -> FlowRegion:
    text = report.text
    body, header = _frontmatter(report)
    if "workflow" in header:
        at, limit = header["workflow"]
        region = _block(text, at, limit)
        if region is None:
            hint = "Write `workflow: |` and indent the flow on the lines below it."
            raise report.fatal(at, "`workflow` must be a block of text", hint)
    else:
        region = _block_after(text, body) or _body(text, body)
    region.frontmatter = header
    foreign = _FOREIGN.search(text, region.start, region.end)
    if foreign and not _in_string(text, region.start, foreign.start()):
        raise report.fatal(
            foreign.start(1),
            'this file is in another dialect, `workflow "name" { agent x {...} }`, '
            "which is not the .flow language",
            'Write each `agent x { prompt: ... }` block as a step, general-purpose:"...":x, '
            "and join the steps with ->.",
        )
    return region


def _frontmatter(report: Reporter) -> tuple[int, dict[str, tuple[int, int]]]:
    opening = _OPENING.match(report.text)
    if not opening:
        return 0, {}
    closing = _CLOSING.search(report.text, opening.end())
    if not closing:
        at = report.text.index("-")
        raise report.fatal(at, "the frontmatter never ends", "Close it with a line of ---.")
    keys = list(_KEY.finditer(report.text, opening.end(), closing.start()))
    ends = [key.start() for key in keys[1:]] + [closing.start()]
    return closing.end(), {key[1]: (key.start(), end) for key, end in zip(keys, ends, strict=False)}


def _block(text: str, at: int, limit: int) -> FlowRegion | None:
    start = _BLOCK_START.match(text, at, limit)
    if not start:
        return None
    indent = _FIRST_INDENT.match(text, start.end(), limit)
    return FlowRegion(start.end(), limit, indent[1] if indent else "")


def _block_after(text: str, body: int) -> FlowRegion | None:
    """`workflow: |` as the first thing after the frontmatter."""
    at = len(text) - len(text[body:].lstrip())
    region = _block(text, at, len(text))
    if region and region.indent and (end := _BLOCK_END.search(text, region.start)):
        region.end = end.start()
    return region


def _body(text: str, body: int) -> FlowRegion:
    heading = _HEADING.search(text, body)
    if heading and not _in_string(text, body, heading.start()):
        return FlowRegion(heading.end(), len(text))
    return FlowRegion(body, len(text))


def _in_string(text: str, start: int, at: int) -> bool:
    """Whether a step's prompt opens before `at` and is still open there."""
    opening = text.rfind(':"', start, at)
    return opening >= 0 and not _UNESCAPED_QUOTE.search(text, opening + 2, at)
