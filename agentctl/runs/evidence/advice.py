"""Whether a temp agent has earned a permanent place. docs/lifecycle.md states these rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agentctl.catalog.catalog import Catalog
from agentctl.core.agent import AgentSpec
from agentctl.core.text import counted
from agentctl.runs.agent_files import Stored
from agentctl.runs.doctor.wording import is_vague
from agentctl.runs.evidence.reliability import Reliability
from agentctl.runs.project import Project
from agentctl.runs.search.likeness import Twin, twins_among
from agentctl.runs.usage import temp_calls

if TYPE_CHECKING:  # It loads numpy, which a plain run does not need.
    from agentctl.runs.search.finder import Finder

PROMOTE, SKIP = "promote", "skip"
_RELIABLE = 0.75
_PLACES_SHOWN = 3

_RUN_FOLDER = re.compile(r"\{\{\s*RUN_DIR\s*\}\}|\.agentctl/runs/")
_LINK = re.compile(r"(?:https?://|(?:[\w-]+\.)+(?:com|org|net|io|dev|gov|edu)/)")
_PLACE = re.compile(
    r"""(?<![\w./\\~<:@}*-])(?:
        LINK[^\s<>"'`)\]]*
        | \{\{\s*RUN_DIR\s*\}\}[\w./-]*
        | (?:~|\.\.?)/[\w.-]+[\w./-]*              # ./out, ~/notes
        | /(?!dev/)[\w.-]+/[\w./-]+                # /srv/data, but not /review
        | [A-Za-z]:\\[\w.\\-]+
        | (?:[\w.-]+/)+[\w-]+\.[a-z][a-z0-9]{0,4}\b   # src/app.py
        | (?:[\w.-]+/)+(?![\w.*{<-])               # src/billing/, but not and/or
    )""".replace("LINK", _LINK.pattern),
    re.VERBOSE,
)
_PRODUCTS = re.compile(r"[A-Z][\w.]*(?:/[\w.]+)*/[A-Z]\w*\.js")  # React/Next.js
# Any other link is taken for documentation, which serves every flow alike.
_LINK_OF_ONE_JOB = re.compile(
    r"""^https?://(?:[\w-]+|[\d.]+|[\w.-]+\.(?:local|internal|test))(?:[/?]|$)  # private host
    | ^https?://[^/]+:\d+
    | /(?:pull|issues|merge_requests)/\d+ | /commit/\w+""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Advice:
    name: str
    calls: int
    recommendation: str
    """`promote`, `skip` or `use X instead`."""
    deciding: list[str]
    also: list[str]
    cleaned_up: bool

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys([*self.deciding, *self.also]))


def advise(
    project: Project, agents: Sequence[Stored], others: Sequence[AgentSpec], finder: "Finder | None"
) -> list[Advice]:
    """`finder` is one over `others`. Without it only copies and near copies are noticed."""
    specs = [agent.parsed.spec("temp", path=agent.path) for agent in agents]
    twins = twins_among(specs, others, finder)
    catalog = project.catalog()
    return [_advise(project, catalog, *each) for each in zip(specs, twins, strict=True)]


def places_in(prompt: str) -> list[str]:
    found = (place.rstrip(".,;:!?") for place in _PLACE.findall(prompt))
    return [place for place in dict.fromkeys(found) if _ties_down(place)]


def _ties_down(place: str) -> bool:
    if _LINK.match(place):
        return bool(_LINK_OF_ONE_JOB.search(place))
    return not _PRODUCTS.fullmatch(place)


def _advise(project: Project, catalog: Catalog, agent: AgentSpec, twins: list[Twin]) -> Advice:
    journal = project.journal
    tally = journal.tallies.of_agent(agent.id, "temp")
    runs, flows = journal.recorded.spread(agent.id, "temp")
    record = Reliability(tally, journal.outages.of(agent.id, kind="temp"))
    use = _use(tally.calls, runs, flows, len(journal.tallies.by_version(agent.id, "temp")))

    against = record.below(_RELIABLE)
    remarks = []
    if places := places_in(agent.prompt):
        shown = ", ".join(places[:_PLACES_SHOWN]) + (", …" if places[_PLACES_SHOWN:] else "")
        if flows > 1 and not _RUN_FOLDER.search(agent.prompt):
            remarks.append(f"Its prompt names fixed paths ({shown}), yet several flows use it.")
        else:
            against.append(f"Its prompt is tied to one flow's paths ({shown}); edit it first.")
    if is_vague(agent.name):
        against.append("Its name is vague and could be any agent's; give it another first.")
    if runs < 2:
        against.append(use)
    elif record.answered.rate is None:
        against.append(f"With {counted(record.answered.total, 'call')} to go by, it is too early.")
    if record.answered.good and not record.is_judged and not against:
        remarks.append("No guard or person has said whether its answers were good.")

    facts = [use, *record.sentences(), *remarks]
    if twins:
        verdict, deciding = f"use {twins[0].name} instead", [twins[0].sentence(agent)]
    else:
        verdict, deciding = (SKIP, against) if against else (PROMOTE, facts)
    own = journal.calls.uncounted(temp_calls(journal, catalog, agent.name, agent.version)).calls
    if own < tally.calls:
        deciding = [
            *deciding,
            f"Of the {counted(tally.calls, 'call')} under this name, a promotion takes {own} "
            "along; other definitions keep the rest.",
        ]
    return Advice(agent.name, tally.calls, verdict, deciding, [*against, *facts], not agent.path)


def _use(calls: int, runs: int, flows: int, versions: int) -> str:
    if not calls:
        return "It has never been called."
    if runs < 2:
        return "It has been used in only 1 run."
    edited = f", in {versions} versions" if versions > 1 else ""
    return f"It was reused in {counted(runs, 'run')} of {counted(flows, 'flow')}{edited}."
