"""A comparison's last lines: the sums, and the answer to the question that was asked."""

from collections.abc import Iterator

from agentctl.cli.views.figures import duration, money, spending
from agentctl.core.cases import FEWEST_CASES
from agentctl.core.model import Usage
from agentctl.core.text import counted
from agentctl.runs.compare.comparison import Comparison, Winner
from agentctl.runs.compare.findings import finding, totals, winners


def verdict_words(comparison: Comparison) -> dict[Winner, str]:
    baseline, candidate = comparison.both
    return {
        "candidate": f"{candidate.label} better",
        "baseline": f"{baseline.label} better",
        "tie": "equally good",
        "unclear": "no clear winner",
        "unreadable": "no readable verdict",
    }


def summary(comparison: Comparison) -> Iterator[str]:
    if comparison.paid:
        paid = Usage.total(comparison.paid)
        spent = spending(paid.input_tokens + paid.output_tokens, paid.cost)
        yield f"This comparison made {counted(len(comparison.paid), 'call')}: {spent}."
    if comparison.judge and (count := winners(comparison)):
        words = verdict_words(comparison).items()
        parts = ", ".join(f"{text} in {count[winner]}" for winner, text in words if count[winner])
        cases = counted(count.total(), "case")
        yield f"Model-judged by {comparison.judge.ref} in both orders, {cases}: {parts}."
    yield " ".join([_question(comparison), _answer(comparison), *_trade(comparison)])


def _question(comparison: Comparison) -> str:
    baseline, candidate = comparison.both
    if comparison.sides.difference == "model":
        return f"Is {candidate.label} enough?"
    if (
        comparison.sides.difference == "version"
        and baseline.version.number < candidate.version.number
    ):
        return "Did the edit help?"
    return f"Is {candidate.label} better than {baseline.label}?"


def _answer(comparison: Comparison) -> str:
    cases, for_model = comparison.cases, comparison.sides.difference == "model"
    judged = f"(model-judged, {counted(winners(comparison).total(), 'case')})"
    pairs = [case for case in cases if case.pair]
    if not pairs:
        return "Unknown: no prompt was answered by both sides."
    match finding(comparison):
        case "same":
            short = "Yes, here" if for_model else "No change"
            return f"{short}: the answers are the same on all {len(cases)} prompts."
        case "better":
            return f"Yes: it was better on most prompts {judged}."
        case "worse":
            return f"No: it was worse on most prompts {judged}."
        case "no-worse" if for_model:
            return f"Yes, here: it was never found worse {judged}."
        case "no-worse":
            return f"Not clearly, though it was never found worse {judged}."
        case "mixed":
            return f"{'Not on every prompt' if for_model else 'Not clearly'} {judged}."
        case "too-few":
            return f"Too few cases to say: that takes {FEWEST_CASES} with a clear verdict."
        case "not-judged":
            differ = sum(not case.is_same for case in pairs)
            prompts = counted(len(pairs), "prompt")
            if not differ:
                return f"Too few cases to say: the answers are the same, on only {prompts}."
            how = "A stronger --judge" if comparison.judge else "Read them, or --judge MODEL"
            return (
                f"Not judged: the answers differ on {differ} of {prompts}. {how} gives a verdict."
            )


def _trade(comparison: Comparison) -> Iterator[str]:
    (baseline, candidate), (before, after) = comparison.both, totals(comparison)
    for side, total in ((candidate, after), (baseline, before)):
        if total.answered.bad:
            yield f"{side.label} failed on {total.answered.bad} of {total.answered.total}."
    if any(case.pair for case in comparison.cases):
        old, new = before.usage.cost, after.usage.cost
        change = f" ({new / old - 1:+.0%})" if old and new is not None else ""
        is_told = None not in (old, new) and (old or new)
        cost = f"cost {money(new)} against {money(old)}{change} and " if is_told else ""
        time = f"{duration(after.seconds)} against {duration(before.seconds)}"
        yield f"{candidate.label} {cost}took {time}."
