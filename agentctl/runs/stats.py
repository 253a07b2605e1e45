"""The figures of `agentctl stats`."""

import math
import statistics
from dataclasses import dataclass
from typing import TypedDict

from agentctl.catalog.names import usable_name
from agentctl.core.agent import NAMESPACE, Kind
from agentctl.core.errors import AgentNotFound
from agentctl.journal.calls import Tally
from agentctl.journal.claude_calls import ClaudeCalls, ClaudeTally
from agentctl.runs.project import Project


class Spending(TypedDict):
    inputTokens: int
    outputTokens: int
    cost: float | None


def spending_of(tally: Tally) -> Spending:
    cost = None if tally.cost is None else round(tally.cost, 10)
    return {"inputTokens": tally.input_tokens, "outputTokens": tally.output_tokens, "cost": cost}


@dataclass(frozen=True)
class AgentStats:
    id: str
    kind: Kind
    tally: Tally
    median_seconds: float | None = None
    p95_seconds: float | None = None


def agent_stats(project: Project, name: str | None, since: float) -> list[AgentStats]:
    """The most called first. An agent that is gone keeps its figures."""
    tallies = project.journal.tallies
    found = [
        AgentStats(*agent, tally, statistics.median(seconds), _p95(seconds))
        for agent, tally in tallies.since(since).items()
        if (seconds := tallies.durations(*agent, since))
    ]
    found.sort(key=lambda row: (-row.tally.calls, row.id))
    if name is None:
        return found
    try:
        agent = project.resolve(name).agent
    except AgentNotFound as error:
        ids = (error.name, NAMESPACE + error.name)
        if not any(agent_id in ids for agent_id, _ in tallies.since(0)):
            raise
        return [row for row in found if row.id in ids]
    own = [row for row in found if row.id == agent.id]
    return own or [AgentStats(agent.id, agent.kind, Tally())]


@dataclass(frozen=True)
class ClaudeStats:
    tally: ClaudeTally
    median_seconds: float | None = None
    p95_seconds: float | None = None


def claude_stats(
    project: Project, store: ClaudeCalls, name: str | None, since: float
) -> list[ClaudeStats]:
    """Claude Code's own calls, in all projects, under the names that it used."""
    tallies, durations = store.since(since), store.durations(since)
    if name is not None:
        if not any(claude_key(tally.agent) == claude_key(name) for tally in store.since(0)):
            name = project.resolve(name).agent.id
        own = [tally for tally in tallies if claude_key(tally.agent) == claude_key(name)]
        tallies = own or [ClaudeTally(name.removeprefix(NAMESPACE))]
    return [
        ClaudeStats(tally, statistics.median(seconds), _p95(seconds))
        if (seconds := durations.get(tally.agent))
        else ClaudeStats(tally)
        for tally in tallies
    ]


def claude_key(written: str) -> str:
    """The same for an id and for Claude Code's name of that agent: its label, in any case."""
    return ":".join(map(usable_name, written.removeprefix(NAMESPACE).split(":"))).casefold()


def _p95(seconds: list[float]) -> float:
    """By nearest rank, so it is always a time that a call really took."""
    return sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
