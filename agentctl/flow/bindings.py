"""Compile-time variable scopes: which steps can have bound a variable at each point of a flow."""

from __future__ import annotations

from bisect import bisect_left
from collections import ChainMap, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from agentctl.flow import plan, syntax
from agentctl.flow.diagnostics import Reporter
from agentctl.flow.lane_dependencies import LaneDependencies
from agentctl.flow.loops import Loops, Span
from agentctl.flow.plan import Variable


class Binding(msgspec.Struct, eq=False):
    """The possible sources of a value. Branches link bindings without copying them."""

    sources: list[plan.Node | Binding] = []
    certain: bool = True
    latest: int = 0
    """The number of the last step among the sources."""


Scope = dict[str, Binding]


class Bindings:
    """Tracks the variables in scope, and reports reads of those that may be unbound."""

    def __init__(self, body: syntax.Sequence, loops: Loops, report: Reporter) -> None:
        self._report = report
        self._loops = loops
        self._scope: ChainMap[str, Binding] = ChainMap()
        self._by_loop: dict[tuple[str, Span | None], Binding] = defaultdict(Binding)
        self._outside_each = {name for name, _ in syntax.bindings(body)}
        self.dependencies = LaneDependencies(report)
        self.offsets: dict[str, list[int]] = {}
        for name, at in sorted(syntax.bindings(body, into_each=True), key=lambda entry: entry[1]):
            self.offsets.setdefault(name, []).append(at)

    def bind(self, name: str | None, binder: plan.Node, at: int) -> None:
        if name:
            self._scope[name] = Binding([binder], latest=binder.id)
            for span in {None, self._loops.span(at)}:
                self._by_loop[name, span].sources.append(binder)

    def lookup(self, name: str) -> Binding | None:
        return self._scope.get(name)

    def origins(self, variable: Variable, at: int) -> list[Binding]:
        """The bindings that can supply a read at `at`. They are complete only after compilation."""
        name, span = variable.name, self._loops.span(at)
        later = [self._by_loop[name, span]] if span else []
        if binding := self._scope.get(name):
            # A binding inside the loop hides whatever the last pass left.
            offsets = self.offsets[name]
            rebound = span and bisect_left(offsets, span[0]) < bisect_left(offsets, at)
            return [binding] if rebound and binding.certain else [binding, *later]
        return later if variable.own else [self._by_loop[name, None]]

    @contextmanager
    def nested_scope(self) -> Iterator[Scope]:
        """Collect the bindings made inside the block, and keep them out of the enclosing scope."""
        outer = self._scope
        inner: Scope = {}
        self._scope = outer.new_child(inner)
        yield inner
        self._scope = outer

    def merge(self, scope: Scope) -> None:
        self._scope.update(scope)

    def merge_conditional(self, scope: Scope) -> None:
        """Merge the scope of a branch that may not run."""
        for name, binding in scope.items():
            before = self._scope.get(name) or Binding(certain=False)
            self._scope[name] = Binding([before, binding], before.certain, binding.latest)

    def make_certain(self, name: str) -> None:
        self._scope[name] = Binding([self._scope[name]], latest=self._scope[name].latest)

    def check_read(
        self, variable: Variable, at: int, reader: plan.Node, *, quiet: bool = False
    ) -> None:
        """Check one use of a variable. `quiet` is for uses that tolerate a missing value."""
        name, length = variable.name, len(variable.name) + 2
        is_command = isinstance(reader, plan.RunCommand)
        if binding := self._scope.get(name):
            if not (binding.certain or quiet):
                then = "fail" if is_command else "get the text (not run)"
                if self._bound_in_earlier_pass(name, at):
                    then = f"get its value from an earlier pass of the loop or, with none, {then}"
                message = f"{name!r} comes from a branch that may not run; this step would then"
                hint = "Move the step into that branch, or bind the variable in every alternative."
                self._report.warning(at, f"{message} {then}", hint, length)
        elif reader.var == name:
            variable.own = True
        elif self.dependencies.wait_for_sibling(name, at, reader):
            return
        elif not self._bound_in_earlier_pass(name, at):
            self._report_unbound(name, at, length)
        elif is_command:
            message = f"{name!r} has no value on the loop's first pass, so this step would fail"
            self._report.warning(at, message, "Bind it before the loop as well.", length)

    def is_available(self, name: str, at: int, reader: plan.Node) -> bool:
        """Whether a variable that a judged condition mentions can have a value at `at`."""
        return (
            name in self._scope
            or self.dependencies.wait_for_sibling(name, at, reader)
            or self._bound_in_earlier_pass(name, at)
        )

    def _bound_in_earlier_pass(self, name: str, at: int) -> bool:
        """Whether an earlier pass of a loop around `at` can have bound it."""
        span = self._loops.span(at)
        if span is None:
            return False
        offsets = self.offsets[name]
        first = bisect_left(offsets, span[0] if name in self._outside_each else at)
        return first < len(offsets) and offsets[first] <= span[1]

    def _report_unbound(self, name: str, at: int, length: int) -> None:
        offset = self.offsets[name][0]
        line = self._report.line(offset)
        if name not in self._outside_each and offset < at:
            message = f"{name!r} exists only inside the `each` on line {line}"
            hint = "Collect its results with each(...):item => [...]:results."
        else:
            message = f"{name!r} is read here, but only bound later, on line {line}"
            hint = f"Move this step after that one, or write \\{{{name}}} for the literal text."
        self._report.error(at, message, hint, length)
