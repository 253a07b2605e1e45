"""Tracks, from a run's events, how far each unfinished step has got and what has been spent."""

from collections import defaultdict

import msgspec

from agentctl.core import events
from agentctl.core.events import Event, ToolCalled
from agentctl.core.model import Usage
from agentctl.core.subagents import parent_key
from agentctl.runtime.policy import Amount


class StepProgress(msgspec.Struct):
    """The turns and tool calls that an unfinished step has made."""

    digest: str = ""
    agent: str | None = None
    delegated: bool = False
    turns: list[events.TurnFinished] = []
    results: list[ToolCalled] = []
    hooks: list[events.HookRan] = []
    intent: events.ToolIntended | None = None
    """The announced effect of a tool call that has no result yet."""
    unbilled: list[Usage] = []
    """The usage of turns that no finished attempt has counted yet."""
    child: "StepProgress | None" = None
    """The child step of an Agent call that has no result yet."""
    chosen: events.AgentChosen | None = None
    """Of a child step: its agent."""
    finished: events.StepFinished | None = None
    """Of a child step: its result, which its caller has yet to record."""

    def can_continue(self, digest: str, delegated: bool) -> bool:
        return bool(self.turns) and (self.digest, self.delegated) == (digest, delegated)


# The id of the agent that spent something, then those of the agents that it worked for.
_Spender = tuple[str | None, ...]


class ProgressTracker:
    """Listens to a run's journalled events, and then to its live ones."""

    def __init__(self) -> None:
        self._steps: dict[str, StepProgress] = {}
        self._callers: dict[str, tuple[str, ...]] = {}
        self._used: dict[_Spender, Amount] = defaultdict(Amount)
        self._charged: dict[_Spender, Amount] = defaultdict(Amount)

    def get(self, key: str) -> StepProgress:
        return self._steps.get(key) or StepProgress()

    def spent(self) -> dict[str | None, Amount]:
        """Each agent's own spending. Together these are the run's."""
        totals: dict[str | None, Amount] = {}
        for (agent, *_), amount in self._by_spender().items():
            totals[agent] = totals.get(agent, Amount()).plus(amount)
        return totals

    def spent_by_children(self) -> dict[str | None, Amount]:
        """What other agents have spent for each agent, which counts against its own budget."""
        totals: dict[str | None, Amount] = {}
        for (agent, *callers), amount in self._by_spender().items() if self._callers else ():
            for caller in {*callers} - {agent}:
                totals[caller] = totals.get(caller, Amount()).plus(amount)
        return totals

    def _by_spender(self) -> dict[_Spender, Amount]:
        """Charges exist only under a budget, but count lost requests too."""
        used = self._used.copy()
        for key, step in self._steps.items():
            for usage in step.unbilled:
                self._add(used, key, step.agent, Amount.from_usage(usage))
        zero = Amount()  # Negative sums in a stranger's journal would add to the budget.
        spenders = (*used, *self._charged)
        return {who: Amount(*map(max, used[who], self._charged[who], zero)) for who in spenders}

    def _add(
        self, totals: dict[_Spender, Amount], key: str, agent: str | None, amount: Amount
    ) -> None:
        spender = (agent, *self._callers.get(key, ()))
        totals[spender] = totals[spender].plus(amount)

    def __call__(self, event: Event) -> None:
        match event:
            case events.StepStarted() if event.model and not event.continues:
                fresh = StepProgress(event.digest, event.agent, event.delegated)
                fresh.chosen = self.get(event.key).chosen
                self._restart(event.key, fresh)
            case events.StepFinished():
                self._finish(event)
            case events.AgentChosen() if event.callers:
                self._callers[event.key] = event.callers
                self._restart(event.key, StepProgress(agent=event.agent.id, chosen=event))
            case events.TurnFinished():
                self.get(event.key).turns.append(event)
                self.get(event.key).unbilled.append(event.turn.usage)
            case events.HookRan():
                self.get(event.key).hooks.append(event)
            case events.ToolIntended():
                self.get(event.key).intent = event
            case ToolCalled() if not event.delegated:
                self.get(event.key).results.append(event)
                self.get(event.key).intent = self.get(event.key).child = None
            case events.Charged():
                charge = Amount(event.dollars, event.tokens)
                self._add(self._charged, event.key, event.agent, charge)

    def _restart(self, key: str, fresh: StepProgress) -> None:
        fresh.unbilled = self.get(key).unbilled
        self._steps[key] = fresh
        if fresh.chosen:
            self.get(parent_key(key)).child = fresh

    def _finish(self, event: events.StepFinished) -> None:
        step = self.get(event.key)
        if event.usage:
            agent = event.agent.id if event.agent else None
            self._add(self._used, event.key, agent, Amount.from_usage(event.usage))
            step.unbilled.clear()
        if step.chosen and event.final:
            self._steps.pop(event.key).finished = event
        if event.outcome.status != "failed" or event.restart:
            self._steps.pop(event.key, None)
