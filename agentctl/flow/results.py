"""`Result`: a finished step's value, and access to its JSON fields and elements."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import msgspec

from agentctl.core.events import Outcome
from agentctl.flow.plan import EACH_ELEMENT, FieldPath

NOT_RUN = "(not run)"
"""Stands for a variable whose step did not run."""

_FENCE = re.compile(r"^[ \t]*```[\w-]*[ \t]*$", re.MULTILINE)
_INLINE_FENCE = re.compile(r"```(?:json)?([^`]+)```")
_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|[0-9]+[.)])\s")
_HEADING = re.compile(r"\s*(?:#+\s|```|.*:[*_]*\s*$)")
_MISSING = object()
# A float would turn 3.10 into 3.1.
_JSON = msgspec.json.Decoder(float_hook=msgspec.Raw)
_MAX_QUOTED_LENGTH = 60


class NoSuchField(LookupError):
    pass


class Result(msgspec.Struct, eq=False, dict=True):
    key: str
    step: int
    label: str
    outcome: Outcome
    var: str | None = None
    agent: str | None = None
    """The id of the agent that answered."""
    task: str = ""
    model: str | None = None
    parts: tuple[Result, ...] = ()
    """For a group, an `each` or a sub-flow: the results that make its outcome."""
    verdict: bool | None = None
    verdict_keys: tuple[str, ...] = ()
    own_fields: Mapping[str, str] | None = None
    """Fields that are not in its text: a worktree's branch and diff, an `each`'s errors."""
    elements: list[tuple[Result, ...]] | None = None
    """For an `each`: the results that make each element of its list."""

    @classmethod
    def from_text(cls, name: str, text: str) -> Result:
        return cls("", 0, name, Outcome("passed", text), var=name)

    @property
    def text(self) -> str:
        if self.agent and not self.outcome.output:
            return self.outcome.error or ""
        return self.outcome.output

    @property
    def failed(self) -> bool:
        """Whether it is known to have failed, without asking for a verdict."""
        return any(
            leaf.outcome.status == "failed" or leaf.verdict is False for leaf in self.leaves()
        )

    def leaves(self) -> Iterator[Result]:
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()

    @cached_property
    def data(self) -> Any:
        return parse_json(self.text)

    @property
    def is_json(self) -> bool:
        return isinstance(self.data, list | dict)

    @property
    def is_list(self) -> bool:
        """Whether it is a JSON list, or lines that are all elements."""
        if self.is_json:
            return isinstance(self.data, list)
        lines = split_elements(self.text)
        are_items = {bool(_LIST_ITEM.match(line)) for line in lines}
        has_heading = len(lines) > 1 and _HEADING.match(lines[0])
        return len(are_items) == 1 and not has_heading

    def field(self, path: FieldPath) -> str:
        if not path:
            return self.text
        value = self.own_fields if path[0] in (self.own_fields or ()) else self._root
        for part in path:
            value = _descend(value, part)
        return as_text(value)

    def missing_fields(self, paths: list[FieldPath]) -> list[FieldPath]:
        return [path for path in paths if not _has(self._root, path)]

    @property
    def _root(self) -> Any:
        return self.data if self.is_json else self.text


def parse_json(text: str) -> Any:
    """The JSON that `text` is, or holds in its last fenced block that parses."""
    blocks = [*_INLINE_FENCE.findall(text), *_FENCE.split(text)[1::2]] if "```" in text else []
    for candidate in (text, *reversed(blocks)):
        try:
            return _JSON.decode(candidate)
        except (ValueError, RecursionError):
            continue
    return _MISSING


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def describe_value(text: str) -> str:
    """Describe a value in a message. It is never truncated: half a secret escapes redaction."""
    return repr(text) if len(text) <= _MAX_QUOTED_LENGTH else f"a text of {len(text):,} characters"


def split_elements(text: str) -> list[str]:
    """A JSON list's elements, or else the lines that are not blank."""
    data = parse_json(text)
    if isinstance(data, list):
        return [as_text(element) for element in data]
    return [line.removesuffix("\r") for line in text.split("\n") if line.strip()]


def _has(root: Any, path: FieldPath) -> bool:
    values = [root]
    try:
        for part in path:
            if part == EACH_ELEMENT:
                values = [element for value in values for element in _as_list(value)]
            else:
                values = [_descend(value, part) for value in values]
    except NoSuchField:
        return False
    return True


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return split_elements(value)
    if isinstance(value, list):
        return value
    raise NoSuchField(EACH_ELEMENT)


def _descend(value: Any, part: str | int) -> Any:
    if isinstance(value, str):
        data = parse_json(value)
        value = data if isinstance(data, list | dict) else split_elements(value)
    if isinstance(value, dict) and part in value:
        return value[part]
    if isinstance(value, list | dict) and part == "length":
        return len(value)
    if isinstance(value, list) and isinstance(part, int) and -len(value) <= part < len(value):
        return value[part]
    raise NoSuchField(part)
