"""`Lane`: the state of one sequential path through a flow.

Parallel lanes share no mutable state, so their timing cannot affect a prompt or a result.
"""

from __future__ import annotations

import asyncio
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from agentctl.core.limits import CONTEXT_STEPS
from agentctl.flow import plan
from agentctl.flow.failures import FailureTracker
from agentctl.flow.host import Halted
from agentctl.flow.lane_tree import LaneTree
from agentctl.flow.results import NOT_RUN, NoSuchField, Result


class MissingValue(Exception):
    """A template refers to a variable or a JSON field that has no value."""

    def __init__(self, message: str, source: Result | None = None) -> None:
        super().__init__(message)
        self.source = source


class FilterFailed(MissingValue):
    """A filter cannot read its variable. Unlike an absent field, this is never false."""


class SharedVariable(msgspec.Struct):
    """A variable that one lane publishes and a sibling waits for."""

    ready: asyncio.Event = msgspec.field(default_factory=asyncio.Event)
    result: Result | None = None
    error: Exception | None = None

    def send(self, result: Result | None, error: Exception | None = None) -> None:
        if not self.ready.is_set():
            self.result, self.error = result, error
            self.ready.set()


class Lane(msgspec.Struct):
    file: str
    values: Mapping[str, str]
    prefix: str = ""
    guarded: bool = False
    variables: ChainMap[str, Result] = msgspec.field(default_factory=lambda: ChainMap({}, {}))
    """The lane's own, then those received from siblings, then those from before the fork."""
    visits: Counter[tuple[int, str]] = msgspec.field(default_factory=Counter)
    passes: dict[int, int] = {}
    """The pass that each of its own loops is in, by label."""
    shared: ChainMap[plan.Signal, SharedVariable] = msgspec.field(default_factory=ChainMap)
    subject: tuple[Result, ...] = ()
    """The results that the next `(if passed)` or `(if failed)` tests."""
    last_action: str | None = None
    """The action taken at the last checkpoint."""
    history: tuple[Sequence[Result], ...] = ()
    """The latest results on this path, for context. A parallel group is one batch."""
    history_truncated: bool = False
    added_to_history: list[Result] = []
    completed: list[Result] = []
    """Every step that ran in this lane, in the flow's order."""
    failures: FailureTracker = msgspec.field(default_factory=FailureTracker)
    outer: Lane | None = None
    tree: LaneTree = msgspec.field(default_factory=LaneTree)
    sessions: dict[str, dict[str, None]] = {}
    """The keys of the calls in each session, in order, by its name."""

    def fork(self, body: plan.Node, prefix: str | None = None) -> Lane:
        """A lane for a parallel sibling, or with a `prefix` for an element of an `each`."""
        return Lane(
            self.file,
            self.values,
            self.prefix if prefix is None else prefix,
            self.guarded,
            ChainMap({}, {}, *filter(None, self.variables.maps)),
            # Siblings count different steps; the elements of an `each` count the same ones.
            self.visits if prefix is None else Counter(),
            {},
            self.shared,
            self.subject,
            self.last_action,
            self.history,
            self.history_truncated,
            failures=FailureTracker(self.failures, range(body.id, body.last + 1)),
            outer=self,
            tree=self.tree,
            # Siblings use different sessions; each element of an `each` has its own.
            sessions=self.sessions if prefix is None else {},
        )

    def merge(self, inner: Lane) -> None:
        self.completed += inner.completed
        self.failures.merge(inner.failures)

    def join(self, siblings: Sequence[Lane]) -> None:
        for sibling in siblings:
            self.variables.update(sibling.variables.maps[0])
            self.passes.update(sibling.passes)
            self.merge(sibling)
        self.add_to_history([result for sibling in siblings for result in sibling.added_to_history])
        ended = (r for lane in siblings if lane.subject is not self.subject for r in lane.subject)
        self.subject = tuple(dict.fromkeys(ended)) or self.subject

    async def receive(self, signal: plan.Signal) -> None:
        shared = self.shared[signal]
        await shared.ready.wait()
        if shared.error:
            raise shared.error
        if shared.result:
            self.variables.maps[1][signal.var] = shared.result

    def send(self, signals: Iterable[plan.Signal], error: Exception | None = None) -> None:
        for signal in signals:
            self.shared[signal].send(self.variables.get(signal.var), error)

    def release_waiters(self, nodes: Iterable[plan.Node]) -> None:
        """Publish the signals of nodes that are skipped or cut short, so no sibling blocks."""
        if self.shared:
            signals = (s for node in nodes for inner in plan.walk(node) for s in inner.publishes)
            self.send(signal for signal in signals if signal in self.shared)

    def current_pass(self, label: int) -> int:
        if label in self.passes or self.outer is None:
            return self.passes.get(label, 1)
        return self.outer.current_pass(label)

    def count_pass(self, jump: plan.Jump) -> None:
        passes = self.passes.get(jump.target, 1)
        if passes >= jump.max_passes:
            raise Halted(
                f"the loop at @{jump.name} has not ended after {passes} passes; "
                f"allow more with @{jump.name}(max=N) and start again with `run --reuse`, "
                "since `resume` keeps the flow as it was"
            )
        self.passes[jump.target] = passes + 1

    def bind(self, result: Result) -> None:
        self.subject = (result,)
        if result.outcome.status != "skipped":
            self.add_to_history([result])
            if result.var:
                self.variables[result.var] = result

    def next_key(self, node: plan.Node, suffix: str = "") -> str:
        """The stable key for this visit to `node`; `host.py` describes the format."""
        self.visits[node.id, suffix] += 1
        visit = self.visits[node.id, suffix]
        return f"{self.prefix}{node.id}{'' if visit == 1 else f'#{visit}'}{suffix}"

    def add_to_history(self, results: Sequence[Result]) -> None:
        if results:
            self.added_to_history += results
            self.history_truncated |= len(self.history) >= CONTEXT_STEPS
            self.history = (*self.history[1 - CONTEXT_STEPS :], results)

    def reads_variable(self, template: plan.Template) -> bool:
        return any(
            isinstance(part, plan.Variable) and (not part.own or part.name in self.variables)
            for part in template
        )

    def render(self, template: plan.Template, absent: str = NOT_RUN) -> str:
        return "".join(self.render_part(part, absent) for part in template)

    def render_or_halt(
        self, template: plan.Template, reader: plan.Node, absent: str = NOT_RUN
    ) -> str:
        """Render for a node that has no outcome of its own, so that an error halts the run."""
        try:
            return self.render(template, absent)
        except MissingValue as error:
            redo = [error.source.key] if error.source else []
            raise Halted(f"line {reader.line}: {error}", redo) from None

    def render_part(self, part: plan.Part, absent: str | None) -> str:
        """Render one part. `absent` replaces an unbound variable; None makes that an error."""
        if isinstance(part, str):
            return part
        if isinstance(part, plan.Parameter):
            return self.values[part.name]
        result = self.variables.get(part.name)
        if result is None:
            written = plan.format_template([part])
            if part.own:
                return written
            if absent is not None:
                return absent
            raise MissingValue(f"{written} has no value: the step that binds it did not run")
        if part.filter:
            return _filtered(part, result)
        try:
            return result.field(part.path)
        except NoSuchField as missing:
            cause = f"has no {missing.args[0]!r}" if result.is_json else "is not JSON"
            message = f"{plan.format_template([part])} cannot be read: {part.name} {cause}"
            if not result.is_json and isinstance(part.path[0], str):
                path = plan.format_path(part.path)
                message += f"; for its text and then {path}, write {{{part.name}}}{path}"
            raise MissingValue(message, result) from None


def _filtered(variable: plan.Variable, result: Result) -> str:
    from agentctl.flow.filter_evaluator import FilterError, apply_filter

    try:
        return apply_filter(variable, result)
    except FilterError as error:
        source = next((leaf for leaf in result.leaves() if not leaf.is_json), result)
        message = f"{plan.format_template([variable])} cannot be read: {error}"
        raise FilterFailed(message, source) from None
