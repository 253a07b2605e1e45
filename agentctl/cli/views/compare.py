"""`compare`: what it is about to do, and the answers side by side."""

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from agentctl.cli import output
from agentctl.cli.views.compare_summary import summary, verdict_words
from agentctl.cli.views.figures import amount, duration, money, spending
from agentctl.cli.views.tables import show_table
from agentctl.core.model import Usage
from agentctl.core.text import counted
from agentctl.core.wording import task_in
from agentctl.runs.compare.comparison import Answer, Case, Comparison
from agentctl.runs.compare.findings import finding, totals, winners
from agentctl.runs.compare.forecast import Forecast

_ROOM_FOR_TWO = 72
_ROLES = ("baseline", "candidate")


def show_forecast(comparison: Comparison, forecast: Forecast, caveats: Sequence[str]) -> None:
    prompts = counted(len(comparison.cases), "recorded prompt")
    output.say(f"{comparison.record.name} on {prompts}:", "bold")
    for index, (role, side) in enumerate(zip(_ROLES, comparison.both, strict=True)):
        recorded = sum(case.answers[index] is not None for case in comparison.cases)
        parts = {"recorded": recorded, "to replay": len(comparison.cases) - recorded}
        how = ", ".join(f"{number} {what}" for what, number in parts.items() if number)
        name = f"{side.agent.name} " * (comparison.sides.difference == "agent")
        output.say(f"  {role:9}  {name}{side.version.label}: {how}")
        output.say(f"  {'':9}  on {side.model}")
    if comparison.judge:
        output.say(f"  {'judge':9}  {comparison.judge.ref}")
    for caveat in caveats:
        output.explain(caveat)
    calls = f"{'Up to ' * bool(forecast.verdicts)}{counted(forecast.calls, 'call')}"
    if not forecast.calls:
        output.say("Every answer is on record, so nothing is called.")
    elif forecast.cost is None:
        output.say(f"{calls}, cost unknown: no price for {' or '.join(forecast.unpriced)}.")
    else:
        output.say(f"{calls}, {f'about {money(forecast.cost)}' if forecast.cost else 'free'}.")


def show_comparison(comparison: Comparison) -> None:
    for number, case in enumerate(comparison.cases, 1):
        _show_case(comparison, number, case)
    rows = [
        (
            str(total.answered),
            amount(total.usage.input_tokens + total.usage.output_tokens),
            money(total.usage.cost),
            duration(total.seconds),
            side.label,
        )
        for side, total in zip(comparison.both, totals(comparison), strict=True)
    ]
    out = output.console()
    out.print()
    if pairs := sum(bool(case.pair) for case in comparison.cases):
        headings = ("ANSWERED", "TOKENS", "COST", "TIME", "SIDE")
        show_table(headings, rows, right=headings[1:-1], optional=("TOKENS",))
        if comparison.paid and any(a.recorded for c in comparison.cases for a in c.pair or ()):
            _say("A recorded time includes what its run waited for, such as a rate limit.", "dim")
        if pairs < len(comparison.cases):
            _say(f"The sums are over the {counted(pairs, 'prompt')} that both answered.", "dim")
        out.print()
    *lines, last = summary(comparison)
    for line in lines:
        _say(line)
    _say(last, "bold")


def _say(text: str, style: str = "") -> None:
    out = output.console()
    out.print(Text(output.plain(text), style), soft_wrap=not out.is_terminal)


def _show_case(comparison: Comparison, number: int, case: Case) -> None:
    out, source = output.console(), case.source
    out.print()
    _say(
        f"{number}. {output.one_line(task_in(source.prompt) or source.prompt, 150, mark='…')}",
        "bold",
    )
    _say(f"From step {source.key} of run {source.run}", "dim")
    columns = [
        (
            Text(output.one_line(side.label) + ", recorded" * bool(answer and answer.recorded)),
            answer,
        )
        for side, answer in zip(comparison.both, case.answers, strict=True)
    ]
    for group in [columns] if out.width >= _ROOM_FOR_TWO else [columns[:1], columns[1:]]:
        table = Table(box=box.SQUARE, expand=True, show_footer=True, footer_style="dim")
        for heading, answer in group:
            table.add_column(heading, _figures(answer), ratio=1, overflow="fold")
        table.add_row(*(_text(answer) for _, answer in group))
        out.print(table)
    if case.is_same:
        _say("The answers are the same.")
    elif verdict := case.verdict:
        words = verdict_words(comparison)[verdict.winner]
        reason = output.one_line(verdict.reasons[0], 200, mark="…")
        if verdict.winner == "unclear":
            reason = "The verdict changed with the order."
        elif reason:
            order = (
                ""
                if verdict.winner == "unreadable"
                else f", shown {comparison.sides.baseline.label} first"
            )
            reason = f"The judge{order}: {reason}"
        _say(f"Model-judged: {words}. {reason}".strip())


def _text(answer: Answer | None) -> Text:
    if answer is None:
        return Text("no answer: stopped before it came", "dim")
    text = Text(output.plain(answer.text).strip())
    if answer.error:
        text.append("\n" * bool(text) + f"failed: {output.plain(answer.error)}", "red")
    return text


def _figures(answer: Answer | None) -> Text:
    if answer is None:
        return Text()
    tokens = answer.usage.input_tokens + answer.usage.output_tokens
    return Text(f"{duration(answer.seconds)}, {spending(tokens, answer.usage.cost)}")


def comparison_json(
    comparison: Comparison, forecast: Forecast, caveats: Sequence[str]
) -> dict[str, Any]:
    sides = {
        role: {
            "id": side.agent.id,
            "version": side.version.number,
            "hash": side.version.hash,
            "model": side.model,
            "asked": total.answered.total,
            "answered": total.answered.good,
            **_usage_json(total.usage),
            "seconds": round(total.seconds, 3),
        }
        for role, side, total in zip(_ROLES, comparison.both, totals(comparison), strict=True)
    }
    count = winners(comparison)
    return {
        "name": comparison.record.name,
        **sides,
        "cases": [_case_json(case) for case in comparison.cases],
        "modelJudged": comparison.judge
        and {
            "model": comparison.judge.ref,
            "cases": count.total(),
            **{winner: count[winner] for winner in verdict_words(comparison)},
        },
        "finding": finding(comparison),
        "estimate": {"calls": forecast.calls, "cost": forecast.cost},
        "spent": {"calls": len(comparison.paid), **_usage_json(Usage.total(comparison.paid))},
        "caveats": list(caveats),
        "stopped": comparison.stopped,
    }


def _case_json(case: Case) -> dict[str, Any]:
    answers = {
        role: answer
        and {
            "output": answer.text,
            "error": answer.error,
            "recorded": answer.recorded,
            **_usage_json(answer.usage),
            "seconds": round(answer.seconds, 3),
        }
        for role, answer in zip(_ROLES, case.answers, strict=True)
    }
    source, verdict = case.source, case.verdict
    return {
        "prompt": source.prompt,
        "run": source.run,
        "step": source.key,
        **answers,
        "verdict": verdict and {"winner": verdict.winner, "reasons": list(verdict.reasons)},
    }


def _usage_json(usage: Usage) -> dict[str, Any]:
    return {
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "cost": usage.cost,
    }
