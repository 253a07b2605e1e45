"""Orders the steps that read a parallel sibling's variable, and detects deadlocks among them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import msgspec

from agentctl.flow import plan, syntax
from agentctl.flow.diagnostics import Reporter
from agentctl.flow.loops import LanePath
from agentctl.flow.plan import Signal


class Fork(msgspec.Struct, dict=True):
    """A parallel group whose lanes are being compiled."""

    source: syntax.Parallel
    lane: int = 0
    signals: dict[Signal, None] = {}

    @cached_property
    def lanes_by_variable(self) -> dict[str, list[int]]:
        lanes = defaultdict(list)
        for index, lane in enumerate(self.source.lanes):
            for name in dict(syntax.bindings(lane)):
                lanes[name].append(index)
        return lanes


class _Wait(msgspec.Struct, frozen=True, eq=False):
    at: int
    step: int
    lanes: LanePath
    signal: Signal


class LaneDependencies:
    def __init__(self, report: Reporter) -> None:
        self._report = report
        self._forks: list[Fork] = []
        self._waits: dict[tuple[int, Signal], _Wait] = {}
        self._published: dict[Signal, int] = {}

    @contextmanager
    def fork(self, source: syntax.Parallel, group: plan.Parallel) -> Iterator[Fork]:
        fork = Fork(source)
        self._forks.append(fork)
        yield fork
        self._forks.pop()
        group.signals = list(fork.signals)
        by_lane: dict[int, dict[str, Signal]] = defaultdict(dict)
        for signal in group.signals:
            by_lane[signal.lane][signal.var] = signal
        for index, signals in by_lane.items():
            lane = group.lanes[index]
            # A loop may bind a variable again, so only the lane's end gives the final value.
            self._publish(lane, signals, any(isinstance(n, plan.Jump) for n in plan.walk(lane)))

    def wait_for_sibling(self, name: str, at: int, reader: plan.Node) -> bool:
        """Make `reader` wait for the sibling that binds `name`, if there is one."""
        for fork in reversed(self._forks):
            lanes = fork.lanes_by_variable.get(name, [])
            lane = next((lane for lane in reversed(lanes) if lane != fork.lane), None)
            if lane is None:
                continue
            signal = Signal(fork.source.at, lane, name)
            if (reader.id, signal) not in self._waits:
                reader.waits.append(signal)
                fork.signals[signal] = None
                path = tuple((outer.source.at, outer.lane) for outer in self._forks)
                self._waits[reader.id, signal] = _Wait(at, reader.id, path, signal)
                message = f"{name!r} comes from a parallel sibling, so this step waits for it"
                hint = "To say so, put this step after the group: [a || b] -> this-step."
                self._report.warning(at, message, hint, len(name) + 2)
            return True
        return False

    def check_for_cycles(self) -> None:
        try:
            TopologicalSorter(self._dependencies()).prepare()
        except CycleError as error:
            cycle = [wait for wait in error.args[1][1:] if isinstance(wait, _Wait)]
            names = " and ".join(sorted(repr(wait.signal.var) for wait in cycle[:5]))
            message = f"parallel lanes wait for each other in a cycle, through {names}"
            hint = "Put one of these steps after the other with ->."
            self._report.error(min(wait.at for wait in cycle), message, hint)

    def _dependencies(self) -> dict[Hashable, list[Hashable]]:
        """The wait graph. `(lane, n)` is a lane's first n waits, which keeps its size linear."""
        graph: dict[Hashable, list[Hashable]] = {}
        steps: dict[tuple[int, int], list[int]] = defaultdict(list)
        for wait in self._waits.values():
            graph[wait] = [wait.signal]
            for lane in wait.lanes:
                steps[lane].append(wait.step)
                graph[lane, len(steps[lane])] = [wait, (lane, len(steps[lane]) - 1)]
        for signal, last in self._published.items():
            lane = (signal.group, signal.lane)
            graph[signal] = [(lane, bisect_right(steps[lane], last))]
        return graph

    def _publish(self, node: plan.Node, signals: dict[str, Signal], at_end: bool) -> None:
        """Mark the node after which each awaited variable has its final value."""
        if isinstance(node, plan.Sequence) and not at_end:
            for item in reversed(node.items):
                names = dict.fromkeys(name for name in _bound_by(item) if name != node.var)
                if inner := {name: signals.pop(name) for name in names if name in signals}:
                    self._publish(item, inner, at_end)
        node.publishes += signals.values()
        self._published.update(dict.fromkeys(signals.values(), node.last))


def _bound_by(node: plan.Node) -> Iterator[str]:
    stack = [node]
    while stack:
        node = stack.pop()
        if node.var:
            yield node.var
        if isinstance(node, plan.Choice):
            yield from (guard.var for guard in node.guards if guard.var)
        if not isinstance(node, plan.Each):
            stack += plan.children(node)
