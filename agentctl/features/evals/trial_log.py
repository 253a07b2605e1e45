"""Reads from a trial's events what its checks and its budget need."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce

from agentctl.calls.environment import Warn
from agentctl.calls.observer import NonInteractiveObserver
from agentctl.core.events import Charged, Event, Notice, StepFinished, ToolCalled
from agentctl.core.model import Usage
from agentctl.core.tool_names import TOOL_ALIASES
from agentctl.journal.trials import TrialStore
from agentctl.runtime.policy import Amount


class Spending:
    """What a command has spent, by agent. It is stored, so that a kill resets no budget."""

    def __init__(self, store: TrialStore, command: str) -> None:
        self._store = store
        self._command = command
        self.by_agent: dict[str | None, Amount] = defaultdict(Amount)
        for agent, dollars, tokens in store.spending(command):
            self.by_agent[agent] = Amount(dollars, tokens)

    @property
    def total(self) -> Amount:
        return reduce(Amount.plus, self.by_agent.values(), Amount())

    def add(self, agent: str | None, amount: Amount) -> None:
        if amount != Amount():
            self._store.add_spending(self._command, agent or "", *amount)
            self.by_agent[agent or ""] = self.by_agent[agent or ""].plus(amount)


class TrialLog:
    """A listener for all steps of one trial, or for one call outside a trial."""

    def __init__(self, spending: Spending, warn: Warn) -> None:
        self.tools_used: list[str] = []
        self.usages: list[Usage] = []
        self._outages: dict[str, str] = {}
        self._charged: set[str] = set()
        self._spending = spending
        self._warn = warn

    @property
    def usage(self) -> Usage:
        return Usage.total(self.usages)

    @property
    def outage(self) -> str | None:
        """The error of a step that its provider did not serve, even on a retry."""
        return next(iter(self._outages.values()), None)

    def __call__(self, event: Event) -> None:
        match event:
            case ToolCalled():
                self.tools_used.append(TOOL_ALIASES.get(event.tool, event.tool))
            case Notice(warning=True):
                self._warn(event.text)
            case Charged():
                self._charged.add(event.key)
                self._spending.add(event.agent, Amount(event.dollars, event.tokens))
            case StepFinished() if event.purpose != "command":
                self._finish_step(event)

    def _finish_step(self, event: StepFinished) -> None:
        usage = event.usage or Usage()
        self.usages.append(usage)
        # Requests are charged one by one only under a budget.
        if event.key not in self._charged:
            self._spending.add(event.agent.id if event.agent else None, Amount.from_usage(usage))
        self._outages.pop(event.key, None)
        if event.outcome.outage:
            self._outages[event.key] = event.outcome.error or "The provider did not answer."


class LoggingObserver(NonInteractiveObserver, kw_only=True):
    """Declines every question, and hands each event to a listener."""

    listener: Callable[[Event], None]

    def publish(self, event: Event) -> None:
        self.listener(event)
