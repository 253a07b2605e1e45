"""Computes the figures for `agentctl stats`: totals, latency, trends and unused agents."""

import math
import statistics
import time
from datetime import datetime
from typing import TypedDict

import msgspec
from msgspec.structs import replace

from agentctl.catalog.catalog import Catalog
from agentctl.catalog.names import to_valid_name
from agentctl.core.agent import NAMESPACE, AgentKind, AgentSpec
from agentctl.core.errors import AgentNotFound
from agentctl.core.success_rate import SuccessRate
from agentctl.journal.aggregates import AggregateStore, CallStats
from agentctl.journal.claude_calls import ClaudeCallStats, ClaudeCallStore
from agentctl.journal.format_2 import DAY
from agentctl.library.scores import AgentScores, load_scores
from agentctl.library.usage import usage_counts
from agentctl.project.project import Project

PERIODS = 8
_MAX_PERIOD_DAYS = 7


class Spending(TypedDict):
    inputTokens: int
    outputTokens: int
    cost: float | None


class AgentStats(msgspec.Struct, frozen=True):
    id: str
    kind: AgentKind
    stats: CallStats
    median_seconds: float | None = None
    p95_seconds: float | None = None
    scores: AgentScores = msgspec.field(default_factory=AgentScores)


class ClaudeStats(msgspec.Struct, frozen=True):
    stats: ClaudeCallStats
    median_seconds: float | None = None
    p95_seconds: float | None = None


class UnusedAgent(msgspec.Struct, frozen=True):
    agent: AgentSpec
    last: float | None


class Trends(msgspec.Struct, frozen=True):
    """Each agent's success rate over the same consecutive periods."""

    days: int
    """The length of one period. The last period ends today, in UTC."""
    answered: dict[tuple[str, AgentKind, int], SuccessRate]

    @classmethod
    def since(cls, aggregates: AggregateStore, start: float) -> "Trends":
        today = int(time.time() // DAY)
        span = today - max(int(start // DAY), aggregates.first_day() or today) + 1
        days = min(max(math.ceil(span / PERIODS), 1), _MAX_PERIOD_DAYS)
        return cls(days, aggregates.by_period(today + 1 - PERIODS * days, days))

    def for_agent(self, agent: str, kind: AgentKind) -> list[SuccessRate]:
        """Returns one rate per period, oldest first."""
        return [self.answered.get((agent, kind, n), SuccessRate()) for n in range(PERIODS)]


def summarize_spending(stats: CallStats) -> Spending:
    cost = None if stats.cost is None else round(stats.cost, 10)
    return {"inputTokens": stats.input_tokens, "outputTokens": stats.output_tokens, "cost": cost}


def agent_stats(project: Project, name: str | None, since: float) -> list[AgentStats]:
    """Returns stats per agent, most called first. Deleted agents are included."""
    aggregates = project.journal.aggregates
    rows = [
        AgentStats(*agent, stats, *_median_and_p95(seconds))
        for agent, stats in aggregates.since(since).items()
        if (seconds := aggregates.durations(*agent, since))
    ]
    rows = _with_scores(project, rows, since)
    rows.sort(key=lambda row: (-row.stats.calls, row.id))
    if name is None:
        return rows
    try:
        agent = project.resolve(name).agent
    except AgentNotFound as error:
        ids = (error.name, NAMESPACE + error.name)
        if not any(agent_id in ids for agent_id, _ in aggregates.since(0)):
            raise
        return [row for row in rows if row.id in ids]
    own = [row for row in rows if row.id == agent.id]
    return own or [AgentStats(agent.id, agent.kind, CallStats())]


def _with_scores(project: Project, rows: list[AgentStats], since: float) -> list[AgentStats]:
    """Adds scores to the rows, and a row for each agent that was scored but not called."""
    scored = {score.agent for score in project.journal.scores.since(since)}
    if not scored:
        return rows
    by_agent = {(row.id, row.kind): row for row in rows}
    for agent in project.catalog().agents():
        if agent.id in scored:
            key = agent.id, agent.kind
            row = by_agent.get(key) or AgentStats(*key, CallStats())
            by_agent[key] = replace(row, scores=load_scores(project, agent))
    return list(by_agent.values())


def claude_stats(
    project: Project, store: ClaudeCallStore, name: str | None, since: float
) -> list[ClaudeStats]:
    """Returns stats of Claude Code's own calls, in all projects, under the names it used."""
    rows, durations = store.since(since), store.durations(since)
    if name is not None:
        if claude_agent_key(name) not in {claude_agent_key(row.agent) for row in store.since(0)}:
            name = project.resolve(name).agent.id
        own = [row for row in rows if claude_agent_key(row.agent) == claude_agent_key(name)]
        rows = own or [ClaudeCallStats(name.removeprefix(NAMESPACE))]
    return [ClaudeStats(stats, *_median_and_p95(durations.get(stats.agent))) for stats in rows]


def claude_agent_key(name: str) -> str:
    """Normalizes an agent id or Claude Code's name for it, so that the two can be compared."""
    return ":".join(map(to_valid_name, name.removeprefix(NAMESPACE).split(":"))).casefold()


def find_unused_agents(
    project: Project, catalog: Catalog, claude: ClaudeCallStore, since: float
) -> list[UnusedAgent]:
    """Returns the agents not called since `since`: never called first, then the longest idle."""
    agents = [agent for agent in catalog.agents() if agent.kind != "builtin"]
    journaled = project.journal.calls.since(0)
    last_in_claude: dict[str, float] = {}
    for stats in claude.since(0):
        name = claude_agent_key(stats.agent)
        last_in_claude[name] = max(stats.last or 0, last_in_claude.get(name, 0))
    unused = []
    for agent, usage in zip(agents, usage_counts(project, catalog, agents), strict=True):
        own = journaled.get((agent.id, agent.kind), CallStats())
        in_claude = last_in_claude.get(claude_agent_key(agent.id))
        times = own.last, _parse_registry_time(usage.last), in_claude
        last = max(filter(None, times), default=None)
        if last is None or last < since:
            unused.append(UnusedAgent(agent, last))
    return sorted(unused, key=lambda row: (row.last or 0, row.agent.name.casefold(), row.agent.id))


def _parse_registry_time(text: str | None) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp() if text else None
    except (ValueError, OverflowError):
        return None  # People write entries by hand, and may put `"never"`.


def _median_and_p95(seconds: list[float] | None) -> tuple[float | None, float | None]:
    """The median, and the 95th percentile by nearest rank, so that it is a real duration."""
    if not seconds:
        return None, None
    return statistics.median(seconds), sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
