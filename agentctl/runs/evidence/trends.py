"""Each agent's calls over time, in the same periods for all."""

import math
import time
from dataclasses import dataclass

from agentctl.core.agent import Kind
from agentctl.core.cases import Cases
from agentctl.journal.format_2 import DAY
from agentctl.journal.tallies import Tallies

PERIODS = 8
_LONGEST_PERIOD = 7


@dataclass(frozen=True)
class Trends:
    days: int
    """In one period. The last period ends with today, by UTC."""
    answered: dict[tuple[str, Kind, int], Cases]

    @classmethod
    def since(cls, tallies: Tallies, start: float) -> "Trends":
        today = int(time.time() // DAY)
        span = today - max(int(start // DAY), tallies.first_day() or today) + 1
        days = min(max(math.ceil(span / PERIODS), 1), _LONGEST_PERIOD)
        return cls(days, tallies.by_period(today + 1 - PERIODS * days, days))

    def of(self, agent: str, kind: Kind) -> list[Cases]:
        """The oldest period first."""
        return [self.answered.get((agent, kind, period), Cases()) for period in range(PERIODS)]
