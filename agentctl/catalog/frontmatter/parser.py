"""Parses frontmatter, as YAML if possible and leniently otherwise, and edits it line by line."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from agentctl.catalog import tool_lists
from agentctl.catalog.frontmatter import lenient
from agentctl.catalog.frontmatter.entries import (
    Entry,
    corrected_value,
    entry_from_pair,
    split_lines,
)
from agentctl.catalog.frontmatter.keys import DENIED, RESTRICTIONS, TOOLS, canonical_key
from agentctl.catalog.frontmatter.strict_yaml import InlineList, Pair, dump_pair, load_pairs
from agentctl.core.errors import InvalidInput

_CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)


class Frontmatter(msgspec.Struct, frozen=True):
    leading_comments: str
    entries: tuple[Entry, ...]
    """One for each key."""

    @property
    def fields(self) -> dict[str, object]:
        return {entry.key: entry.value for entry in self.entries}

    def render(self, changes: Mapping[str, object], newline: str) -> str:
        """Strict YAML with `changes` applied; None removes a key. Valid entries keep their text."""

        def dump(key: str, value: object, comment: str = "") -> str:
            text = dump_pair(key, to_yaml_value(key, value))
            return text.replace("\n", f"{comment}\n", 1).replace("\n", newline)

        fields = self.fields
        parts = [self.leading_comments]
        for entry in self.entries:
            value = changes.get(entry.key, entry.value)
            if entry.source and not entry.warning and entry.key not in changes:
                parts.append(entry.source)
            else:
                if value is not None or entry.key not in changes:
                    parts.append(dump(entry.key, value, entry.comment))
                parts += _inner_comments(entry)
            parts.append(entry.trailer)
        added = {key: new for key, new in changes.items() if key not in fields and new is not None}
        text = "".join([*parts, *(dump(key, value) for key, value in added.items())])
        removed = {key for key, value in changes.items() if value is None}
        wanted = {key: value for key, value in {**fields, **changes}.items() if key not in removed}
        if [pair.key.value for pair in load_pairs(text) or ()] == list(wanted):
            return text
        # The kept lines depended on a changed one, as an alias does on its anchor.
        return "".join(dump(key, value) for key, value in wanted.items())


def to_yaml_value(key: str, value: object) -> object:
    """Marks a list of tools to be written on one line."""
    return InlineList(value) if key in RESTRICTIONS and isinstance(value, list | tuple) else value


def parse_frontmatter(text: str) -> Frontmatter:
    if _CONFLICT_MARKER.search(text):
        hint = "Finish the merge: keep one side."
        raise InvalidInput("The frontmatter holds git conflict markers.", hint)
    lines = split_lines(text)
    pairs = load_pairs(text)
    opening, entries = (pairs and _parse_strictly(pairs, lines)) or lenient.parse_leniently(lines)
    by_key = defaultdict(list)
    for entry in entries:
        by_key[entry.key].append(_warn_about_dashes(entry))
    return Frontmatter(opening, tuple(map(_merge_repeated, by_key.values())))


def _parse_strictly(pairs: list[Pair], lines: list[str]) -> tuple[str, list[Entry]] | None:
    starts = [pair.key.start_mark.line for pair in pairs]
    in_column_0 = all(pair.key.start_mark.column == 0 for pair in pairs)
    if not in_column_0 or any(line.startswith("{") for line in lines[: starts[0]]):
        # A flow mapping or a merge key: no entry has lines of its own.
        keyed = ((canonical_key(pair.key.value), pair) for pair in pairs)
        return "", [Entry(key, corrected_value(key, pair)[0]) for key, pair in keyed]
    if lenient.has_example_parsed_as_keys(pairs):
        return None
    blocks = (lines[start:end] for start, end in pairwise([*starts, len(lines)]))
    entries = [entry_from_pair(pair, block) for pair, block in zip(pairs, blocks, strict=True)]
    if any(map(lenient.contains_another_key, entries)):
        return None
    return "".join(lines[: starts[0]]), entries


def _warn_about_dashes(entry: Entry) -> Entry:
    if entry.warning or "---" not in entry.source or "---" not in str(entry.value):
        return entry
    warning = f"`{entry.key}` holds `---`, where Claude Code stops reading keys"
    return replace(entry, warning=warning)


def _merge_repeated(entries: list[Entry]) -> Entry:
    """Merges the entries of a repeated key. YAML's "last one wins" could grant more tools."""
    last = entries[-1]
    if len(entries) == 1:
        return last
    values = [entry.value for entry in entries]
    value, rule = last.value, "the last counts"
    if last.key == TOOLS:
        value, rule = tool_lists.intersect_granted(values), "only what all of them grant counts"
    elif last.key == DENIED:
        value, rule = tool_lists.parse_denied(values), "all of them count"
    trailer = "".join(entry.trailer for entry in entries)
    warning = f"`{last.key}` is set {len(entries)} times, and {rule}"
    return replace(last, value=value, trailer=trailer, warning=warning)


def _inner_comments(entry: Entry) -> list[str]:
    """The comment lines inside a list or map that is about to be rewritten."""
    if isinstance(entry.value, str):
        return []
    lines = (line.lstrip() for line in split_lines(entry.source))
    return [line for line in lines if line.startswith("#")]
