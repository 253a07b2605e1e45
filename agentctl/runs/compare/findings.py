"""What a comparison's cases add up to, and how much may be claimed from them."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from agentctl.core.cases import FEWEST_CASES, Cases
from agentctl.core.model import Usage
from agentctl.models.refs import demo_name
from agentctl.runs.compare.comparison import Comparison, Winner

Finding = Literal["better", "worse", "no-worse", "mixed", "same", "too-few", "not-judged"]
"""Of the candidate."""


@dataclass(frozen=True)
class Total:
    answered: Cases
    usage: Usage
    seconds: float
    """Like `usage`, over the prompts that both sides answered."""


def totals(comparison: Comparison) -> tuple[Total, Total]:
    def total(side: int) -> Total:
        asked = [answer for case in comparison.cases if (answer := case.answers[side])]
        paired = [case.pair[side] for case in comparison.cases if case.pair]
        return Total(
            Cases(sum(not answer.error for answer in asked), len(asked)),
            Usage.total([answer.usage for answer in paired]),
            sum(answer.seconds for answer in paired),
        )

    return total(0), total(1)


def winners(comparison: Comparison) -> Counter[Winner]:
    return Counter(case.verdict.winner for case in comparison.cases if case.verdict)


def finding(comparison: Comparison) -> Finding:
    cases, count = comparison.cases, winners(comparison)
    if len(cases) >= FEWEST_CASES and all(case.is_same for case in cases):
        return "same"
    if comparison.judge is None or demo_name(comparison.judge.ref):
        return "not-judged"
    won, lost = count["candidate"], count["baseline"]
    if won + lost + count["tie"] < FEWEST_CASES:
        return "too-few"
    # A side that fails where the other answers is not the better one, whatever the judge says.
    baseline_failed, candidate_failed = (total.answered.bad for total in totals(comparison))
    if 2 * lost > count.total() and baseline_failed <= candidate_failed:
        return "worse"
    if candidate_failed > baseline_failed:
        return "mixed"
    if 2 * won > count.total():
        return "better"
    return "mixed" if lost else "no-worse"
