"""Tells jumps from checkpoints, and finds the loops that they make."""

from dataclasses import dataclass, field

from agentctl.flow import syntax
from agentctl.flow.diagnostics import Reporter

# Where a node stands: for each fork around it, the fork's offset and which way the node lies.
Trail = tuple[tuple[int, int], ...]


@dataclass
class Loops:
    """All places are offsets."""

    targets: dict[int, int] = field(default_factory=dict)
    """From each jump to its label."""
    ends: dict[int, int] = field(default_factory=dict)
    """From each label that is jumped to, to its last jump."""

    def around(self, at: int) -> list[int]:
        """The labels of the loops that `at` stands in, innermost first."""
        return sorted(
            (label for label, end in self.ends.items() if label <= at <= end), reverse=True
        )

    def current(self, at: int) -> int | None:
        """The innermost loop around `at`, or else the one that ended last before it."""
        earlier = (label for label in self.ends if label < at)
        return next(iter(self.around(at)), None) or max(earlier, default=None)


def find_loops(body: syntax.Sequence, report: Reporter) -> Loops:
    finder = _Finder(report)
    finder.visit(body, (), ())
    return finder.loops


class _Finder:
    def __init__(self, report: Reporter) -> None:
        self._report = report
        self._labels: dict[str, list[tuple[int, Trail, Trail]]] = {}
        self.loops = Loops()

    def visit(self, node: syntax.Node, lanes: Trail, branches: Trail) -> None:
        if isinstance(node, syntax.Checkpoint):
            self._checkpoint(node, lanes, branches)
        for index, child in enumerate(syntax.children(node)):
            if isinstance(child, syntax.Step):
                continue
            fork = ((node.at, index),)
            if isinstance(node, syntax.Parallel | syntax.Each):
                self.visit(child, lanes + fork, branches)
            else:
                self.visit(
                    child, lanes, branches + fork if isinstance(node, syntax.Choice) else branches
                )

    def _checkpoint(self, node: syntax.Checkpoint, lanes: Trail, branches: Trail) -> None:
        earlier = self._labels.setdefault(node.name, [])
        for at, its_lanes, its_branches in reversed(earlier) if node.bare and branches else ():
            # A label in another alternative, or in a sibling lane, is not earlier but beside.
            if _diverge(branches, its_branches) or _diverge(lanes, its_lanes):
                continue
            if its_lanes != lanes:
                way = "out of" if lanes[: len(its_lanes)] == its_lanes else "into"
                self._report.error(
                    node.at,
                    f"this jump to @{node.name} on line {self._report.line(at)} leads {way} "
                    "a parallel lane",
                    "Keep the label and its jump in one lane, or both outside the group.",
                    len(node.name) + 1,
                )
                return
            self.loops.targets[node.at] = at
            self.loops.ends[at] = node.at
            return
        earlier.append((node.at, lanes, branches))


def _diverge(one: Trail, other: Trail) -> bool:
    """Whether two trails take different ways at the same fork."""
    return any(a[0] == b[0] and a[1] != b[1] for a, b in zip(one, other, strict=False))
