"""What calls have shown, with errors and each kind of judgement kept apart."""

from collections.abc import Sequence
from typing import Any

from agentctl.core.cases import Cases
from agentctl.journal.tallies import Tally
from agentctl.runs.clock import iso_time
from agentctl.runs.stats import spending_of

_JUDGEMENTS = {
    "GUARDS": ("verdicts", "passed a guard's verdict"),
    "APPROVED": ("approvals", "by a person at the next checkpoint"),
    "RATED": ("ratings", "good, by `agentctl rate`"),
}


def tally_json(tally: Tally) -> dict[str, Any]:
    return {
        "calls": tally.calls,
        "passed": tally.passed,
        "failed": tally.answered.bad,
        "verdicts": {"passed": tally.verdicts.good, "failed": tally.verdicts.bad},
        "approvals": {"approved": tally.approvals.good, "rejected": tally.approvals.bad},
        "ratings": {"good": tally.ratings.good, "bad": tally.ratings.bad},
        **spending_of(tally),
        "lastUsed": iso_time(tally.last) if tally.last else None,
    }


def cases_cell(cases: Cases) -> str:
    if not cases.total:
        return "-"
    if cases.rate is None:
        return f"{cases.good}/{cases.total}"
    return f"{100 * cases.good // cases.total}% of {cases.total:,}"


def signal_columns(tallies: Sequence[Tally]) -> dict[str, list[str]]:
    """A kind of judgement that nobody has given takes no room."""
    columns = {"ANSWERED": [cases_cell(tally.answered) for tally in tallies]}
    for heading, (field, _) in _JUDGEMENTS.items():
        cases = [getattr(tally, field) for tally in tallies]
        if any(each.total for each in cases):
            columns[heading] = list(map(cases_cell, cases))
    return columns


def legend(headings: Sequence[str]) -> str:
    meanings = [f"{name}: {_JUDGEMENTS[name][1]}." for name in headings if name in _JUDGEMENTS]
    return " ".join(["ANSWERED: without an error, good or not.", *meanings])
