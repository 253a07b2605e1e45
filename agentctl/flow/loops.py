"""Distinguishes jumps from checkpoints, and finds the loops that the jumps form."""

import re
from bisect import bisect_right
from collections import ChainMap
from functools import cached_property

import msgspec

from agentctl.core.typos import closest_match
from agentctl.flow import syntax
from agentctl.flow.diagnostics import Reporter

# The parallel lanes around a node: each group's offset, and which of its lanes.
LanePath = tuple[tuple[int, int], ...]
Span = tuple[int, int]

_MAX_TYPO_CANDIDATES = 200
_NUMBERING = re.compile(r"(?:(?<![0-9])[0-9]++|[-_][a-z])$")


class Loops(msgspec.Struct, dict=True):
    """The loops of one file. All positions are offsets."""

    targets: dict[int, int] = {}
    """From each jump to its label."""
    ends: dict[int, int] = {}
    """From each label that is jumped to, to its last jump."""

    def span(self, at: int) -> Span | None:
        """The range around `at` that can run again. Overlapping loops are merged."""
        index = bisect_right(self._spans, at, key=lambda span: span[0]) - 1
        return self._spans[index] if index >= 0 and at <= self._spans[index][1] else None

    def current(self, at: int) -> int | None:
        """The label of the innermost loop around `at`, or else of the one that ended last."""
        index = bisect_right(self._changes, at, key=lambda change: change[0]) - 1
        return self._changes[index][1] if index >= 0 else None

    @cached_property
    def _spans(self) -> list[Span]:
        spans: list[Span] = []
        for start, end in sorted(self.ends.items()):
            if spans and start <= spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((start, end))
        return spans

    @cached_property
    def _changes(self) -> list[tuple[int, int]]:
        """Each offset at which the current loop changes, with that loop's label."""
        changes, entered = [], []
        for at, label in sorted([*((a, a) for a in self.ends), *self.targets.items()]):
            if at == label:
                entered.append(label)
            while entered and self.ends[entered[-1]] <= at:
                entered.pop()
            changes.append((at, entered[-1] if entered else label))
        return changes


def find_loops(body: syntax.Sequence, report: Reporter) -> Loops:
    finder = _LoopFinder(report)
    finder.visit(body, (), in_branch=False)
    return finder.loops


class _LoopFinder:
    def __init__(self, report: Reporter) -> None:
        self._report = report
        self._labels: ChainMap[str, tuple[int, LanePath]] = ChainMap()
        self._names: set[str] = set()
        self._worktrees: set[int] = set()
        self.loops = Loops()

    def visit(self, node: syntax.Node, lanes: LanePath, in_branch: bool) -> None:
        if isinstance(node, syntax.Checkpoint):
            self._checkpoint(node, lanes, in_branch)
        elif isinstance(node, syntax.Sequence):
            for item in node.items:
                self.visit(item, lanes, in_branch)
        elif children := syntax.children(node):
            # A label in another alternative, or in a sibling lane, does not count as earlier.
            is_choice, outer = isinstance(node, syntax.Choice), self._labels
            labels: dict[str, tuple[int, LanePath]] = {}
            if isinstance(node, syntax.Worktree):
                self._worktrees.add(node.at)
            for index, child in enumerate(children):
                self._labels = outer.new_child()
                inner = lanes if is_choice else (*lanes, (node.at, index))
                self.visit(child, inner, in_branch or is_choice)
                labels.update(self._labels.maps[0])
            outer.update(labels)
            self._labels = outer

    def _checkpoint(self, node: syntax.Checkpoint, lanes: LanePath, in_branch: bool) -> None:
        may_jump = in_branch and node.is_bare
        if not (may_jump and node.name in self._labels):
            if may_jump and node.name not in self._names:
                self._warn_if_meant_to_jump(node)
            self._labels[node.name] = (node.at, lanes)
            self._names.add(node.name)
            return
        at, label_lanes = self._labels[node.name]
        if label_lanes == lanes:
            self.loops.targets[node.at] = at
            self.loops.ends[at] = node.at
            return
        direction = "out of" if lanes[: len(label_lanes)] == label_lanes else "into"
        line = self._report.line(at)
        message = f"this jump to @{node.name} on line {line} leads {direction} a"
        if all(group in self._worktrees for group, _ in set(lanes) ^ set(label_lanes)):
            message += " worktree"
            hint = "Keep the label and its jump both inside worktree[...], or both outside it."
        else:
            message += " parallel lane"
            hint = "Keep the label and its jump in one lane, or both outside the group."
        self._report.error(node.at, message, hint, len(node.name) + 1)

    def _warn_if_meant_to_jump(self, node: syntax.Checkpoint) -> None:
        names = self._names if len(self._names) <= _MAX_TYPO_CANDIDATES else ()
        # `@review1` and `@review2` are two checkpoints, not a typo.
        stem = _NUMBERING.sub("", node.name)
        candidates = [name for name in names if _NUMBERING.sub("", name) != stem]
        if suggestion := closest_match(node.name, candidates, 88):
            hint = f"Did you mean @{suggestion}?"
        elif node.name.startswith("retry"):
            hint = f"To loop, put @{node.name} before the first step to repeat."
        else:
            return
        message = f"there is no earlier @{node.name}, so this is a checkpoint and not a jump"
        self._report.warning(node.at, message, hint, len(node.name) + 1)
