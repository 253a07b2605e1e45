"""Knows, at each point of a flow being compiled, which step a variable comes from."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from agentctl.flow import plan, syntax
from agentctl.flow.diagnostics import Reporter
from agentctl.flow.loops import Loops
from agentctl.flow.plan import Signal, Variable

Lanes = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Binding:
    binders: tuple[plan.Node, ...]
    certain: bool = True


Scope = dict[str, Binding]


@dataclass
class Fork:
    """A parallel group whose lanes are being compiled."""

    source: syntax.Parallel
    lane: int = 0
    signals: dict[Signal, None] = field(default_factory=dict)

    @cached_property
    def lanes_binding(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, lane in enumerate(self.source.lanes):
            for name in dict(syntax.bindings(lane)):
                found[name].append(index)
        return found


@dataclass(frozen=True)
class _Wait:
    at: int
    step: int
    lanes: Lanes
    signal: Signal


class Bindings:
    def __init__(self, body: syntax.Sequence, loops: Loops, report: Reporter) -> None:
        self._report = report
        self._loops = loops
        self._scope: ChainMap[str, Binding] = ChainMap()
        self._forks: list[Fork] = []
        self._waits: list[_Wait] = []
        self._published: dict[Signal, tuple[int, Lanes]] = {}
        self._outside_each = {name for name, _ in syntax.bindings(body)}
        self.places: dict[str, list[int]] = {}
        for name, at in syntax.bindings(body, into_each=True):
            self.places.setdefault(name, []).append(at)

    def bind(self, name: str, binder: plan.Node) -> None:
        self._scope[name] = Binding((binder,))

    def binders(self, name: str) -> tuple[plan.Node, ...] | None:
        """The steps that `name` can come from here; None when it is not bound on this path."""
        binding = self._scope.get(name)
        return binding.binders if binding else None

    @contextmanager
    def apart(self) -> Iterator[Scope]:
        """What is bound inside is kept out of the scope around it, and handed to the caller."""
        outer = self._scope
        self._scope = outer.new_child()
        yield self._scope.maps[0]  # type: ignore[misc]
        self._scope = outer

    def adopt(self, scope: Scope) -> None:
        self._scope.update(scope)

    def adopt_as_possible(self, scope: Scope) -> None:
        for name, binding in scope.items():
            before = self._scope.get(name, Binding((), certain=False))
            self._scope[name] = Binding(before.binders + binding.binders, before.certain)

    def make_certain(self, name: str) -> None:
        self._scope[name] = Binding(self._scope[name].binders)

    @contextmanager
    def fork(self, source: syntax.Parallel) -> Iterator[Fork]:
        self._forks.append(Fork(source))
        yield self._forks[-1]
        self._forks.pop()

    def read(self, variable: Variable, at: int, reader: plan.Node, *, quiet: bool = False) -> None:
        """Check one use of a variable. `quiet` is for uses that do without a value."""
        name, length = variable.name, len(variable.name) + 2
        if binding := self._scope.get(name):
            if not (binding.certain or quiet):
                then = "fail" if isinstance(reader, plan.RunCommand) else "get the text (not run)"
                self._report.warning(
                    at,
                    f"{name!r} comes from a branch that may not run; this step would then {then}",
                    "Move the step into that branch, or bind the variable in every alternative.",
                    length,
                )
        elif reader.var == name:
            variable.own = True
        elif not (self._wait_for_sibling(name, at, reader) or self._comes_round(name, at)):
            self._report_unbound(name, at, length)

    def reach(self, name: str, at: int, reader: plan.Node) -> bool:
        """Whether a condition's words can be given the variable that they happen to name."""
        return (
            name in self._scope
            or self._wait_for_sibling(name, at, reader)
            or self._comes_round(name, at)
        )

    def _wait_for_sibling(self, name: str, at: int, reader: plan.Node) -> bool:
        for fork in reversed(self._forks):
            lanes = fork.lanes_binding.get(name, [])
            lane = next((lane for lane in reversed(lanes) if lane != fork.lane), None)
            if lane is None:
                continue
            signal = Signal(fork.source.at, lane, name)
            if signal not in reader.waits:
                reader.waits.append(signal)
                fork.signals[signal] = None
                self._waits.append(_Wait(at, reader.id, self._lanes, signal))
                self._report.warning(
                    at,
                    f"{name!r} comes from a parallel sibling, so this step waits for it",
                    "To say so, put this step after the group: [a || b] -> this-step.",
                    len(name) + 2,
                )
            return True
        return False

    def _comes_round(self, name: str, at: int) -> bool:
        """Whether a later step of a loop around `at` binds it."""
        return any(
            label <= place <= self._loops.ends[label]
            for label in self._loops.around(at)
            for place in self.places[name]
        )

    def _report_unbound(self, name: str, at: int, length: int) -> None:
        place = min(self.places[name])
        line = self._report.line(place)
        if name not in self._outside_each and place < at:
            message = f"{name!r} exists only inside the `each` on line {line}"
            hint = "Collect its results with each(...):item => [...]:results."
        else:
            message = f"{name!r} is read here, but only bound later, on line {line}"
            hint = f"Move this step after that one, or write \\{{{name}}} for the literal text."
        self._report.error(at, message, hint, length)

    @property
    def _lanes(self) -> Lanes:
        return tuple((fork.source.at, fork.lane) for fork in self._forks)

    def wire(self, fork: Fork, group: plan.Parallel) -> None:
        """Mark the node after which each awaited variable has its final value."""
        group.signals = list(fork.signals)
        for signal in group.signals:
            node = group.lanes[signal.lane]
            while isinstance(node, plan.Sequence) and not _is_final(node, signal.var):
                node = next(item for item in reversed(node.items) if _binds(item, signal.var))
            node.publishes.append(signal)
            self._published[signal] = (node.last, (*self._lanes, (signal.group, signal.lane)))

    def check_waits(self) -> None:
        by_lane = defaultdict(list)
        for wait in self._waits:
            for lane in wait.lanes:
                by_lane[lane].append(wait)
        graph: dict[_Wait | Signal, list[_Wait | Signal]] = {w: [w.signal] for w in self._waits}
        for signal, (last, lanes) in self._published.items():
            graph[signal] = [wait for wait in by_lane[lanes[-1]] if wait.step <= last]
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = [wait for wait in error.args[1][1:] if isinstance(wait, _Wait)]
            names = " and ".join(sorted(repr(wait.signal.var) for wait in cycle[:5]))
            self._report.error(
                min(wait.at for wait in cycle),
                f"parallel lanes wait for each other in a cycle, through {names}",
                "Put one of these steps after the other with ->.",
            )


def _binds(node: plan.Node, name: str) -> bool:
    if node.var == name:
        return True
    if isinstance(node, plan.Choice) and any(
        guard.var == name for branch in node.branches for guard in branch.guards
    ):
        return True
    return not isinstance(node, plan.Each) and any(_binds(c, name) for c in plan.children(node))


def _is_final(node: plan.Sequence, name: str) -> bool:
    """A loop may bind a variable again, so only its end gives the final value."""
    return node.var == name or any(isinstance(inner, plan.Jump) for inner in plan.walk(node))
