"""Frontmatter entries as YAML parses them, corrected where YAML misreads an agent file."""

import re
import textwrap

import msgspec
import yaml

from agentctl.catalog import tool_lists
from agentctl.catalog.frontmatter.document import with_unix_newlines
from agentctl.catalog.frontmatter.keys import RESTRICTIONS, TEXT_KEYS, TOOLS, canonical_key
from agentctl.catalog.frontmatter.strict_yaml import TEXT_TAG, Pair

# Splits at the same line breaks as YAML, so that YAML's line numbers index these lines.
_LINE = re.compile(r"[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029])")
_NULL_TAG = "tag:yaml.org,2002:null"

# What follows a plain value when its `#` is text: `issue #12`, and in prose also `the # of rows`.
_HASH_IN_TEXT = {"name": re.compile(r"\s+#\S"), "description": re.compile(r" ?#|\s+#\S")}


class Entry(msgspec.Struct, frozen=True):
    """One frontmatter key, with its value and source text."""

    key: str
    value: object
    source: str = ""
    """The lines that set the key."""
    trailer: str = ""
    """The blank and comment lines between those and the next key."""
    comment: str = ""
    """A comment at the end of the key's line, with the space before it."""
    warning: str | None = None
    """Why a strict parser would not get `value` from `source`."""


def split_lines(header: str) -> list[str]:
    return _LINE.findall(header)


def is_blank_or_comment(line: str) -> bool:
    return line.startswith("#") or line.isspace()


def split_trailer(lines: list[str]) -> tuple[list[str], str]:
    end = len(lines)
    while end > 1 and is_blank_or_comment(lines[end - 1]):
        end -= 1
    return lines[:end], "".join(lines[end:])


def entry_from_pair(pair: Pair, lines: list[str]) -> Entry:
    """The entry for a YAML pair whose key is on the first of `lines`."""
    key_lines, trailer = split_trailer(lines)
    key, source = canonical_key(pair.key.value), "".join(key_lines)
    after = _text_after(pair, key_lines)
    value, warning = corrected_value(key, pair)
    if _is_truncated_text(key, pair.node, after):
        value, after = raw_text(source.partition(":")[2]), ""
        warning = f"`{key}` holds characters that YAML does not take as text"
    if key != pair.key.value:
        warning = f"`{pair.key.value}` is read as `{key}`"
    comment = after.rstrip() if len(key_lines) == 1 and after.lstrip().startswith("#") else ""
    return Entry(key, value, source, trailer, comment, warning)


def corrected_value(key: str, pair: Pair) -> tuple[object, str | None]:
    """The value that the author meant, and a warning if YAML reads it differently."""
    node, value = pair.node, pair.value
    if key in TEXT_KEYS and isinstance(node, yaml.ScalarNode):
        if node.tag not in (TEXT_TAG, _NULL_TAG):
            return node.value, f"YAML does not take `{key}: {node.value}` as text"
    elif key == TOOLS and not isinstance(value, str | list | dict):
        return [], "`tools` names no tool, so the agent has none"
    elif key in RESTRICTIONS and isinstance(value, list) and any(map(_has_unclosed_bracket, value)):
        read = tool_lists.parse_granted if key == TOOLS else tool_lists.parse_denied
        return read(value), f"YAML cuts an entry of `{key}` at the comma inside its brackets"
    return value, None


def raw_text(source: str) -> str:
    """Reads a value that is not valid YAML as plain text."""
    first, _, rest = with_unix_newlines(source).partition("\n")
    if re.fullmatch(r"[|>][-+]?", first.strip()):
        first = ""
    text = f"{first}\n{textwrap.dedent(rest)}".strip()
    quote, inner = text[:1], text[1:-1]
    if len(text) > 1 and quote in "\"'" and text.endswith(quote):
        # In `"a" or "b"` the outer quotes are not a pair.
        closes_early = re.match(rf"[^{quote}]*[^\s{quote}\\]{quote}(?!\w)", inner)
        return text if closes_early else inner
    return text


def _text_after(pair: Pair, key_lines: list[str]) -> str:
    end = pair.node.end_mark
    line = end.line - pair.key.start_mark.line
    # An alias has the position of its anchor, on an earlier line.
    return "".join(key_lines[line:])[end.column :] if line >= 0 else ""


def _is_truncated_text(key: str, node: yaml.Node, after: str) -> bool:
    if key not in _HASH_IN_TEXT:
        return False
    if not isinstance(node, yaml.ScalarNode):
        return True
    return not node.style and bool(_HASH_IN_TEXT[key].match(after))


def _has_unclosed_bracket(item: object) -> bool:
    return isinstance(item, str) and item.count("(") > item.count(")")
