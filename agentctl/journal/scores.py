"""The latest score of each version of an agent, for each model and eval file."""

import math

import msgspec
from msgspec.structs import astuple

from agentctl.journal.database import Store


class Score(msgspec.Struct, frozen=True):
    agent: str
    version: str
    model: str
    suite: str
    """The name of the eval file."""
    pass_rate: float
    low: float
    high: float
    """With `low`, the 95% interval."""
    cases: int
    time: float

    @property
    def percent(self) -> str:
        # Rounded down, so that 100% always means every trial.
        return f"{math.floor(round(100 * self.pass_rate, 6))}%"

    @property
    def percent_interval(self) -> str:
        return f"{100 * self.low:.0f}-{self.high:.0%}"


class ScoreStore(Store):
    def save(self, score: Score) -> None:
        statement = "INSERT OR REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._db.execute(statement, *astuple(score))

    def for_agent(self, agent: str) -> list[Score]:
        """The scores of all its versions, latest first."""
        rows = self._db.query("SELECT * FROM scores WHERE agent = ? ORDER BY time DESC", agent)
        return [Score(*row) for row in rows]

    def since(self, time: float) -> list[Score]:
        """The scores of all agents, latest first."""
        rows = self._db.query("SELECT * FROM scores WHERE time >= ? ORDER BY time DESC", time)
        return [Score(*row) for row in rows]
