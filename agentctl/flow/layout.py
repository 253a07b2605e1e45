"""The indentation rules: nests a group's flat list of steps and guards into branches."""

import msgspec

from agentctl.core.limits import NESTING_LEVELS
from agentctl.flow.diagnostics import Reporter
from agentctl.flow.plan import opposites
from agentctl.flow.size_limits import too_deep
from agentctl.flow.syntax import Branch, Choice, Guard, Node, Sequence


class LayoutItem(msgspec.Struct):
    """A step or a guard, with its position on the line."""

    node: Node | Guard
    starts_line: bool
    indent: int
    """The indentation of its line."""
    column: int = 0
    joined: bool = False
    """Whether `~>` joins this guard to the step before it."""


class _OpenBranch(msgspec.Struct):
    """A branch that may still take more steps."""

    guard: LayoutItem
    choice: Choice
    branch: Branch
    conditions: set[str]
    indented: bool | None = None
    """Unknown until the branch reaches a second line."""
    gate: bool = False
    """The guard is alone on its line and nothing is indented, so it covers all that follows."""
    warned: bool = False


def build_tree(at: int, items: list[LayoutItem], report: Reporter) -> Sequence:
    layout = _Layout(Sequence(at, []), report)
    for item in items:
        layout.place(item)
    layout.close_from(0)
    return layout.root


class _Layout:
    def __init__(self, root: Sequence, report: Reporter) -> None:
        self.root = root
        self._report = report
        self._open: list[_OpenBranch] = []

    def place(self, item: LayoutItem) -> None:
        if isinstance(item.node, Guard):
            self._place_guard(item, item.node)
            return
        self._close_ended_branches(item)
        self._start_line(item)
        self._body.items.append(item.node)

    def close_from(self, depth: int) -> None:
        for closed in self._open[depth:]:
            if not closed.branch.body.items:
                hint = "Put a step after it, or keep its value with (if ...):name."
                self._report.error(closed.guard.node.at, "this guard has no step to guard", hint)
        del self._open[depth:]

    @property
    def _body(self) -> Sequence:
        return self._open[-1].branch.body if self._open else self.root

    def _place_guard(self, item: LayoutItem, guard: Guard) -> None:
        follows_guard = bool(self._open) and not self._body.items
        if follows_guard and not item.starts_line and guard.condition:
            self._open[-1].branch.guards.append(guard)
            return
        depth = None if follows_guard else self._alternative_to(item)
        branch = Branch([guard], Sequence(guard.at, []))
        if depth is not None and guard.words.lower() not in self._open[depth].conditions:
            previous = self._open[depth]
            self._warn_if_it_looks_nested(item, previous)
            self.close_from(depth)
            previous.choice.branches.append(branch)
            previous.conditions.add(guard.words.lower())
            self._open.append(_OpenBranch(item, previous.choice, branch, previous.conditions))
            return
        if depth is None:
            self._close_ended_branches(item)
        if guard.condition is None:
            hint = "Indent the steps of the guard before it, or keep them on that guard's line."
            self._report.error(guard.at, "(else) has no open (if ...) to follow", hint, 6)
        elif self._open:
            self._warn_if_meant_as_alternative(item, guard, self._open[-1])
        self._start_line(item)
        choice = Choice(guard.at, [branch])
        self._body.items.append(choice)
        self._open.append(_OpenBranch(item, choice, branch, {guard.words.lower()}))
        if len(self._open) > NESTING_LEVELS:
            raise too_deep(self._report, guard.at)

    def _alternative_to(self, item: LayoutItem) -> int | None:
        """The depth of the open branch to which this guard is an alternative."""
        ended = self._depth_ended_by(item)
        for depth in reversed(range(ended or 0, len(self._open))):
            candidate = self._open[depth]
            guard = candidate.guard
            if candidate.gate:
                continue
            if ended is not None:
                # The line ends an indented branch, and with it all that is deeper than the line.
                if depth == ended or guard.indent <= item.indent:
                    return depth
                continue
            aligned = item.indent <= guard.indent or item.column == guard.column
            return depth if item.joined or (item.starts_line and aligned) else None
        return None

    def _depth_ended_by(self, item: LayoutItem) -> int | None:
        """The depth of the outermost indented branch that this item's line ends."""
        if item.starts_line:
            for depth, candidate in enumerate(self._open):
                if candidate.indented and item.indent <= candidate.guard.indent:
                    return depth
        return None

    def _close_ended_branches(self, item: LayoutItem) -> None:
        if (depth := self._depth_ended_by(item)) is not None:
            self.close_from(depth)

    def _start_line(self, item: LayoutItem) -> None:
        """Classify the open branches by the indentation of a new line."""
        if not item.starts_line:
            return
        for candidate in self._open:
            deeper = item.indent > candidate.guard.indent
            if candidate.indented is None:
                candidate.indented = deeper
                candidate.gate = not deeper and not candidate.branch.body.items
            if not (deeper or candidate.gate or candidate.warned):
                candidate.warned = True
                self._warn_if_unindented(item, candidate)

    def _warn_if_unindented(self, item: LayoutItem, branch: _OpenBranch) -> None:
        words = branch.branch.guards[0].words
        guard = "(else)~>" if words == "else" else f"(if {words})~>"
        line = self._report.line(branch.guard.node.at)
        self._report.warning(
            item.node.at,
            f"this line is not indented, yet runs only when the guard on line {line} holds",
            f"To run it either way, indent the branch alone:\n  {guard}\n    guarded-step ->\n"
            f"  this-step\nTo guard it too, indent it as well:\n  {guard}\n"
            "    guarded-step ->\n    this-step",
        )

    def _warn_if_meant_as_alternative(
        self, item: LayoutItem, guard: Guard, outer: _OpenBranch
    ) -> None:
        first, second = outer.branch.guards[0].words, guard.words
        is_level = item.starts_line and item.indent <= outer.guard.indent
        is_opposite = second in opposites(first) or first in opposites(second)
        if outer.gate and is_opposite and (is_level or item.joined):
            self._report.warning(
                guard.at,
                f"this guard is not an alternative to the gate on line "
                f"{self._report.line(outer.guard.node.at)}: it is reached only when that one holds",
                f"For alternatives, indent the steps of each:\n  (if {first})~>\n    a ->\n"
                f"  (if {second})~>\n    b\n"
                f"To nest it, put it on the line of the step before it: a -> (if {second})~> b",
            )

    def _warn_if_it_looks_nested(self, item: LayoutItem, branch: _OpenBranch) -> None:
        guard = branch.guard
        deeper = item.starts_line and item.indent > guard.indent and item.column != guard.column
        if branch.indented and deeper:
            line = self._report.line(guard.node.at)
            message = f"~> makes this guard an alternative to the one on line {line}"
            hint = "To test the step just before it, join them with -> and write (if ...)~>."
            self._report.warning(item.node.at, f"{message}, although it is indented under it", hint)
