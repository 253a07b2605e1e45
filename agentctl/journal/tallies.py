"""Sums over calls. Triggers keep them by day and for all time, so none reads a history through."""

from dataclasses import dataclass
from typing import Any

from agentctl.core.agent import Kind
from agentctl.core.cases import Cases
from agentctl.journal.database import Database
from agentctl.journal.format_2 import ALL_TIME, DAY, MEASURES, OF_ONE_CALL, summed

TIMED_CALLS = 250

SUMS_OF_CALLS = f"{summed(OF_ONE_CALL)}, max(ended)"
_SUMS = f"{summed(MEASURES)}, max(last)"


@dataclass(frozen=True)
class Tally:
    calls: int = 0
    passed: int = 0
    """Calls that gave an answer, good or not."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """Unknown as soon as one call's is. A call that was turned away has a cost of 0."""
    last: float | None = None
    seconds: float = 0.0
    verdicts: Cases = Cases()  # noqa: RUF009 (it is immutable)
    approvals: Cases = Cases()  # noqa: RUF009
    ratings: Cases = Cases()  # noqa: RUF009

    @property
    def answered(self) -> Cases:
        return Cases(self.passed, self.calls)

    @classmethod
    def of_sums(cls, sums: Any) -> "Tally":
        """From the sums of `MEASURES`, and the time of the last call."""
        _, calls, passed, tokens_in, tokens_out, cost, unpriced, seconds, *signals, last = sums
        if last is None:
            return cls()
        # Sums that calls have left keep a trace of rounding.
        cost = None if unpriced else round(cost, 12)
        cases = map(Cases, signals[::2], signals[1::2])
        return cls(calls, passed, tokens_in, tokens_out, cost, last, seconds, *cases)


class Tallies:
    def __init__(self, database: Database) -> None:
        self._db = database

    def since(self, time: float) -> dict[tuple[str, Kind], Tally]:
        """Whole days come from their sums, and only the first from its calls."""
        if time <= 0:
            return self._by_agent("tallies WHERE day = ? AND n > 0", ALL_TIME)
        day = int(time // DAY)
        parts = f"""(
            SELECT agent, kind, {", ".join(MEASURES)}, last FROM tallies WHERE day > ? AND n > 0
            UNION ALL
            SELECT agent, kind, {", ".join(OF_ONE_CALL)}, ended FROM calls
            WHERE agent IN (SELECT agent FROM tallies WHERE day = ?) AND ended >= ? AND ended < ?
        )"""
        return self._by_agent(parts, day, day, time, (day + 1) * DAY)

    def of_agent(self, agent: str, kind: Kind | None = None) -> Tally:
        """As a temp agent and as a permanent one, unless `kind` says which."""
        query = (
            f"SELECT {_SUMS} FROM tallies WHERE day = ? AND agent = ? AND n > 0 "
            "AND kind = coalesce(?, kind)"
        )
        return Tally.of_sums(self._db.rows(query, ALL_TIME, agent, kind)[0])

    def by_version(self, agent: str, kind: Kind | None = None) -> dict[str, Tally]:
        query = (
            f"SELECT version, {_SUMS} FROM tallies WHERE day = ? AND agent = ? AND n > 0 "
            "AND kind = coalesce(?, kind) GROUP BY version"
        )
        rows = self._db.rows(query, ALL_TIME, agent, kind)
        return {version: Tally.of_sums(sums) for version, *sums in rows}

    def first_day(self) -> int | None:
        day: int | None = self._db.rows("SELECT min(day) FROM tallies WHERE day >= 0")[0][0]
        return day

    def by_period(self, first: int, days: int) -> dict[tuple[str, Kind, int], Cases]:
        """Answered calls in each period of so many days, counted from the day `first`."""
        rows = self._db.rows(
            "SELECT agent, kind, (day - ?) / ? AS period, sum(passed), sum(calls) FROM tallies "
            "WHERE day >= ? GROUP BY agent, kind, period",
            *(first, days, first),
        )
        return {(agent, kind, period): Cases(*cases) for agent, kind, period, *cases in rows}

    def durations(self, agent: str, kind: Kind, since: float) -> list[float]:
        """Of the agent's latest calls."""
        query = (
            "SELECT seconds FROM calls WHERE agent = ? AND ended >= ? AND kind = ? "
            "AND purpose = 'agent' ORDER BY ended DESC LIMIT ?"
        )
        return [seconds for (seconds,) in self._db.rows(query, agent, since, kind, TIMED_CALLS)]

    def _by_agent(self, source: str, *values: object) -> dict[tuple[str, Kind], Tally]:
        rows = self._db.rows(
            f"SELECT agent, kind, {_SUMS} FROM {source} GROUP BY kind, agent", *values
        )
        return {(agent, kind): Tally.of_sums(sums) for agent, kind, *sums in rows}
