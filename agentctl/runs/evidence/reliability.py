"""An agent's four signals, kept apart, as sentences that always give the number of cases."""

from dataclasses import dataclass

from agentctl.core.cases import Cases
from agentctl.core.text import counted
from agentctl.journal.calls import Tally

_SENTENCES = (
    "Calls answered without an error: {}",
    "Answers that a guard passed: {}",
    "Answers approved at a checkpoint: {}",
    "Answers rated good: {}",
)


@dataclass(frozen=True)
class Reliability:
    tally: Tally
    outages: int

    @property
    def answered(self) -> Cases:
        all_calls = self.tally.answered
        return Cases(good=all_calls.good, total=max(all_calls.total - self.outages, all_calls.good))

    def below(self, rate: float) -> list[str]:
        """A sentence for each signal that has enough cases and falls short of `rate`."""
        return [
            text for cases, text in self._signals() if cases.rate is not None and cases.rate < rate
        ]

    def sentences(self) -> list[str]:
        found = [text for _, text in self._signals()]
        if self.outages:
            found.append(f"Not held against it: {counted(self.outages, 'call')} lost to an outage.")
        return found

    @property
    def is_judged(self) -> bool:
        return any(cases.total for cases in self._judgements())

    def _judgements(self) -> tuple[Cases, ...]:
        return self.tally.verdicts, self.tally.approvals, self.tally.ratings

    def _signals(self) -> list[tuple[Cases, str]]:
        return [
            (cases, _sentence(template, cases))
            for cases, template in zip(
                (self.answered, *self._judgements()), _SENTENCES, strict=True
            )
            if cases.total
        ]


def _sentence(template: str, cases: Cases) -> str:
    return template.format(cases) + (", too few to judge." if cases.rate is None else ".")
