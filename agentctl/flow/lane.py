"""What one line of execution knows. Lanes share nothing that changes, so timing cannot show."""

from __future__ import annotations

import asyncio
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from agentctl.core.limits import CONTEXT_STEPS
from agentctl.flow import plan
from agentctl.flow.results import NoSuchField, Result

NOT_RUN = "(not run)"


class Unreadable(Exception):
    """A template names something that is not there."""

    def __init__(self, message: str, source: Result | None = None) -> None:
        super().__init__(message)
        self.source = source


@dataclass
class Handover:
    """A variable on its way to a sibling lane."""

    ready: asyncio.Event = field(default_factory=asyncio.Event)
    result: Result | None = None
    error: Exception | None = None

    def send(self, result: Result | None, error: Exception | None = None) -> None:
        if not self.ready.is_set():
            self.result, self.error = result, error
            self.ready.set()


@dataclass
class Lane:
    file: str
    values: Mapping[str, str]
    prefix: str = ""
    first_step: int = 0
    guarded: bool = False
    variables: ChainMap[str, Result] = field(default_factory=lambda: ChainMap({}, {}))
    """Its own, then those handed over by siblings, then those from before the lane began."""
    visits: Counter[int] = field(default_factory=Counter)
    passes: dict[int, int] = field(default_factory=dict)
    handovers: Mapping[plan.Signal, Handover] = field(default_factory=dict)
    subject: tuple[Result, ...] = ()
    answer: str | None = None
    """The action taken at the last checkpoint."""
    history: tuple[Sequence[Result], ...] = ()
    """The latest results on this path, for context; a parallel group's stand together."""
    history_is_cut: bool = False
    remembered: list[Result] = field(default_factory=list)
    trail: list[Result] = field(default_factory=list)
    """Every step that ran in this lane, in the flow's order."""
    refused: list[Result] = field(default_factory=list)
    """Failures that a guard saw and no branch took."""

    def fork(self, first_step: int, prefix: str | None = None) -> Lane:
        return Lane(
            self.file,
            self.values,
            self.prefix if prefix is None else prefix,
            first_step,
            self.guarded,
            ChainMap({}, {}, *self.variables.maps),
            # Siblings count different steps; the elements of an `each` count the same ones.
            self.visits if prefix is None else Counter(),
            dict(self.passes),
            self.handovers,
            self.subject,
            self.answer,
            self.history,
            self.history_is_cut,
        )

    def next_key(self, node: plan.Node) -> str:
        self.visits[node.id] += 1
        visit = self.visits[node.id]
        return f"{self.prefix}{node.id}" if visit == 1 else f"{self.prefix}{node.id}#{visit}"

    def remember(self, results: Sequence[Result]) -> None:
        if results:
            self.remembered += results
            self.history_is_cut |= len(self.history) >= CONTEXT_STEPS
            self.history = (*self.history[1 - CONTEXT_STEPS :], results)

    def reads_variable(self, template: plan.Template) -> bool:
        return any(
            isinstance(part, plan.Variable) and (not part.own or part.name in self.variables)
            for part in template
        )

    def render(self, template: plan.Template, absent: str | None = NOT_RUN) -> str:
        return "".join(self.value(part, absent) for part in template)

    def value(self, part: plan.Part, absent: str | None) -> str:
        """`absent` stands for a variable whose step did not run; None makes that an error."""
        if isinstance(part, str):
            return part
        if isinstance(part, plan.Parameter):
            return self.values[part.name]
        result = self.variables.get(part.name)
        if result is None and part.own:
            return plan.spell([part])
        if result is None and absent is not None:
            return absent
        if result is None:
            raise Unreadable(
                f"{plan.spell([part])} has no value: the step that binds it did not run"
            )
        try:
            return result.field(part.path)
        except NoSuchField as missing:
            cause = f"has no {missing.args[0]!r}" if result.is_json else "is not JSON"
            message = f"{plan.spell([part])} cannot be read: {part.name} {cause}"
            raise Unreadable(message, result) from None
