"""Describes an agent's four success rates separately, each with its sample size."""

import msgspec

from agentctl.core.success_rate import SuccessRate
from agentctl.core.text import pluralize
from agentctl.journal.aggregates import CallStats

GOOD_RATE = 0.75

_SIGNAL_TEMPLATES = (
    "Calls answered without an error: {}",
    "Answers that a guard passed: {}",
    "Answers approved at a checkpoint: {}",
    "Answers rated good: {}",
)


class Reliability(msgspec.Struct, frozen=True):
    stats: CallStats
    outages: int

    @property
    def answered(self) -> SuccessRate:
        """The share of calls answered without an error, not counting outages."""
        calls = self.stats.answered
        return SuccessRate(good=calls.good, total=max(calls.total - self.outages, calls.good))

    def describe_below(self, rate: float) -> list[str]:
        """Returns a sentence for each signal that has enough samples and is below `rate`."""
        rated = ((signal.rate, text) for signal, text in self._signals())
        return [text for actual, text in rated if actual is not None and actual < rate]

    def describe(self) -> list[str]:
        sentences = [text for _, text in self._signals()]
        if self.outages:
            sentences.append(f"Not counted: {pluralize(self.outages, 'call')} lost to an outage.")
        return sentences

    @property
    def is_judged(self) -> bool:
        return any(signal.total for signal in self._judgements())

    def _judgements(self) -> tuple[SuccessRate, ...]:
        return self.stats.verdicts, self.stats.decisions, self.stats.ratings

    def _signals(self) -> list[tuple[SuccessRate, str]]:
        signals = zip((self.answered, *self._judgements()), _SIGNAL_TEMPLATES, strict=True)
        return [(signal, _format_signal(text, signal)) for signal, text in signals if signal.total]


def _format_signal(template: str, signal: SuccessRate) -> str:
    return template.format(signal) + (", too few to judge." if signal.rate is None else ".")
