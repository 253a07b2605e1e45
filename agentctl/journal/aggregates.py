"""Totals over calls. Triggers maintain them per day and overall, so that no sum scans calls."""

from typing import Any

import msgspec
from msgspec.structs import replace

from agentctl.core.agent import AgentKind
from agentctl.core.success_rate import SuccessRate
from agentctl.journal.database import Store
from agentctl.journal.format_2 import ALL_TIME, CALL_MEASURES, DAY, MEASURES, sum_columns

MAX_TIMED_CALLS = 250

CALL_SUMS = f"{sum_columns(CALL_MEASURES)}, max(ended)"
_TALLY_SUMS = f"{sum_columns(MEASURES)}, max(last)"
_AGENT_TALLIES = "tallies WHERE day = ? AND agent = ? AND n > 0 AND kind = coalesce(?, kind)"
_DECISIONS = """SELECT coalesce(sum(approved), 0), count(*) FROM (
    SELECT min(approval) AS approved FROM calls
    WHERE agent = ? AND ended >= ? AND kind = coalesce(?, kind) AND version = coalesce(?, version)
    AND approval IS NOT NULL GROUP BY run, checkpoint
)"""


class CallStats(msgspec.Struct, frozen=True):
    """Totals over a set of calls."""

    calls: int = 0
    passed: int = 0
    """The number of calls that returned an answer, good or not."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """None if any call's cost is unknown. A rejected request costs 0."""
    last: float | None = None
    seconds: float = 0.0
    verdicts: SuccessRate = SuccessRate()
    approvals: SuccessRate = SuccessRate()
    ratings: SuccessRate = SuccessRate()
    decisions: SuccessRate = SuccessRate()
    """`approvals`, with the answers of one checkpoint as one case. Only for an agent's totals."""

    @property
    def answered(self) -> SuccessRate:
        return SuccessRate(self.passed, self.calls)

    @classmethod
    def from_sums(cls, sums: Any) -> "CallStats":
        """Builds it from the sums of `MEASURES`, followed by the time of the last call."""
        _, calls, passed, tokens_in, tokens_out, cost, unpriced, seconds, *feedback, last = sums
        if last is None:
            return cls()
        # Subtracting calls leaves floating-point remainders.
        cost = None if unpriced else round(cost, 12)
        counts = map(SuccessRate, feedback[::2], feedback[1::2])
        return cls(calls, passed, tokens_in, tokens_out, cost, last, seconds, *counts)


class AggregateStore(Store):
    def since(self, time: float) -> dict[tuple[str, AgentKind], CallStats]:
        """Totals by agent since `time`. Only the first, partial day is summed from its calls."""
        if time <= 0:
            return self._by_agent(0.0, "tallies WHERE day = ? AND n > 0", ALL_TIME)
        day = int(time // DAY)
        source = f"""(
            SELECT agent, kind, {", ".join(MEASURES)}, last FROM tallies WHERE day > ? AND n > 0
            UNION ALL
            SELECT agent, kind, {", ".join(CALL_MEASURES)}, ended FROM calls
            WHERE agent IN (SELECT agent FROM tallies WHERE day = ?) AND ended >= ? AND ended < ?
        )"""
        return self._by_agent(time, source, day, day, time, (day + 1) * DAY)

    def for_agent(self, agent: str, kind: AgentKind | None = None) -> CallStats:
        """The agent's totals, as both a temp and a permanent agent unless `kind` is given."""
        query = f"SELECT {_TALLY_SUMS} FROM {_AGENT_TALLIES}"
        return self._stats(self._db.query(query, ALL_TIME, agent, kind)[0], agent, kind)

    def by_version(self, agent: str, kind: AgentKind | None = None) -> dict[str, CallStats]:
        query = f"SELECT version, {_TALLY_SUMS} FROM {_AGENT_TALLIES} GROUP BY version"
        rows = self._db.query(query, ALL_TIME, agent, kind)
        return {version: self._stats(sums, agent, kind, version) for version, *sums in rows}

    def first_day(self) -> int | None:
        day: int | None = self._db.query("SELECT min(day) FROM tallies WHERE day >= 0")[0][0]
        return day

    def by_period(self, first: int, days: int) -> dict[tuple[str, AgentKind, int], SuccessRate]:
        """The share of answered calls in each period of `days` days, starting on day `first`."""
        rows = self._db.query(
            "SELECT agent, kind, (day - ?) / ? AS period, sum(passed), sum(calls) FROM tallies "
            "WHERE day >= ? GROUP BY agent, kind, period",
            *(first, days, first),
        )
        return {(agent, kind, index): SuccessRate(*counts) for agent, kind, index, *counts in rows}

    def durations(self, agent: str, kind: AgentKind, since: float) -> list[float]:
        """The durations of the agent's latest calls, in seconds."""
        query = (
            "SELECT seconds FROM calls WHERE agent = ? AND ended >= ? AND kind = ? "
            "AND purpose = 'agent' ORDER BY ended DESC LIMIT ?"
        )
        rows = self._db.query(query, agent, since, kind, MAX_TIMED_CALLS)
        return [seconds for (seconds,) in rows]

    def _by_agent(
        self, since: float, source: str, *values: object
    ) -> dict[tuple[str, AgentKind], CallStats]:
        rows = self._db.query(
            f"SELECT agent, kind, {_TALLY_SUMS} FROM {source} GROUP BY kind, agent", *values
        )
        return {
            (agent, kind): self._stats(sums, agent, kind, since=since)
            for agent, kind, *sums in rows
        }

    def _stats(
        self,
        sums: Any,
        agent: str,
        kind: AgentKind | None,
        version: str | None = None,
        since: float = 0.0,
    ) -> CallStats:
        """Decisions cannot be summed, so an agent that has any has its calls read for them."""
        stats = CallStats.from_sums(sums)
        if not stats.approvals.total:
            return stats
        [counts] = self._db.query(_DECISIONS, agent, since, kind, version)
        return replace(stats, decisions=SuccessRate(*counts))
