"""Recommends whether to promote a temp agent. The rules are in docs/reference/lifecycle.md."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from agentctl.catalog.catalog import Catalog
from agentctl.catalog.names import is_vague
from agentctl.core.agent import AgentSpec
from agentctl.core.text import pluralize
from agentctl.features.insights.eval_scores import (
    describe_scores,
    describe_scores_below,
    has_good_scores,
)
from agentctl.features.insights.reliability import GOOD_RATE, Reliability
from agentctl.library.agent_files import StoredAgent
from agentctl.library.duplicates import Duplicate, find_duplicates
from agentctl.library.scores import load_scores
from agentctl.library.usage import select_temp_calls
from agentctl.project.project import Project

if TYPE_CHECKING:  # It loads numpy, which a plain run does not need.
    from agentctl.project.finder import AgentFinder

PROMOTE, SKIP = "promote", "skip"
_MAX_PATHS_SHOWN = 3

_RUN_FOLDER = re.compile(r"\{\{\s*RUN_DIR\s*\}\}|\.agentctl/runs/")
_URL_START = re.compile(r"(?:https?://|(?:[\w-]+\.)+(?:com|org|net|io|dev|gov|edu)/)")
_PATH_OR_URL = re.compile(
    r"""(?<![\w./\\~<:@}*-])(?:
        LINK[^\s<>"'`)\]]*
        | \{\{\s*RUN_DIR\s*\}\}[\w./-]*
        | (?:~|\.\.?)/[\w.-]+[\w./-]*              # ./out, ~/notes
        | /(?!dev/)[\w.-]+/[\w./-]+                # /srv/data, but not /review
        | [A-Za-z]:\\[\w.\\-]+
        | (?:[\w.-]+/)+[\w-]+\.[a-z][a-z0-9]{0,4}\b   # src/app.py
        | (?:[\w.-]+/)+(?![\w.*{<-])               # src/billing/, but not and/or
    )""".replace("LINK", _URL_START.pattern),
    re.VERBOSE,
)
_PRODUCT_NAMES = re.compile(r"[A-Z][\w.]*(?:/[\w.]+)*/[A-Z]\w*\.js")  # React/Next.js
# Any other URL is assumed to be documentation, which is useful in every flow.
_FLOW_SPECIFIC_URL = re.compile(
    r"""^https?://(?:[\w-]+|[\d.]+|[\w.-]+\.(?:local|internal|test))(?:[/?]|$)  # private host
    | ^https?://[^/]+:\d+
    | /(?:pull|issues|merge_requests)/\d+ | /commit/\w+""",
    re.VERBOSE,
)


class PromotionAdvice(msgspec.Struct, frozen=True):
    name: str
    calls: int
    recommendation: str
    """`promote`, `skip` or `use X instead`."""
    main_reasons: list[str]
    other_reasons: list[str]
    cleaned_up: bool

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys([*self.main_reasons, *self.other_reasons]))


def advise_promotion(
    project: Project,
    agents: Sequence[StoredAgent],
    others: Sequence[AgentSpec],
    finder: "AgentFinder | None",
) -> list[PromotionAdvice]:
    """Returns advice for each agent, checking it for duplicates among `others`.

    `finder` must index `others`. Without one, only exact and near copies are detected.
    """
    specs = [agent.parsed.to_spec("temp", path=agent.path) for agent in agents]
    duplicates = find_duplicates(specs, others, finder)
    catalog = project.catalog()
    return [_advise_agent(project, catalog, *pair) for pair in zip(specs, duplicates, strict=True)]


def find_hardcoded_paths(prompt: str) -> list[str]:
    """Returns the paths and URLs that tie a prompt to one flow."""
    matches = (path.rstrip(".,;:!?") for path in _PATH_OR_URL.findall(prompt))
    return [path for path in dict.fromkeys(matches) if _is_flow_specific(path)]


def _is_flow_specific(path: str) -> bool:
    if _URL_START.match(path):
        return bool(_FLOW_SPECIFIC_URL.search(path))
    return not _PRODUCT_NAMES.fullmatch(path)


def _advise_agent(
    project: Project, catalog: Catalog, agent: AgentSpec, duplicates: list[Duplicate]
) -> PromotionAdvice:
    journal = project.journal
    stats = journal.aggregates.for_agent(agent.id, "temp")
    runs, flows = journal.call_history.count_runs_and_flows(agent.id, "temp")
    reliability = Reliability(stats, journal.calls.count_outages(agent.id, kind="temp"))
    versions = journal.aggregates.by_version(agent.id, "temp")
    usage = _describe_usage(stats.calls, runs, flows, len(versions))
    scores = load_scores(project, agent)
    scores_well = has_good_scores(scores, GOOD_RATE)

    objections = describe_scores_below(scores, GOOD_RATE)
    objections += reliability.describe_below(GOOD_RATE)
    remarks = []
    if paths := find_hardcoded_paths(agent.prompt):
        shown = ", ".join(paths[:_MAX_PATHS_SHOWN]) + (", …" if paths[_MAX_PATHS_SHOWN:] else "")
        if flows > 1 and not _RUN_FOLDER.search(agent.prompt):
            remarks.append(f"Its prompt names fixed paths ({shown}), yet several flows use it.")
        else:
            objections.append(f"Its prompt is tied to one flow's paths ({shown}); edit it first.")
    if is_vague(agent.name):
        objections.append("Its name is vague; rename it first.")
    if not scores_well:  # A good score makes up for few calls.
        if runs < 2:
            objections.append(usage)
        elif reliability.answered.rate is None:
            calls = pluralize(reliability.answered.total, "call")
            objections.append(f"With {calls} to go by, it is too early.")
    is_judged = reliability.is_judged or scores_well
    if reliability.answered.good and not is_judged and not objections:
        remarks.append("No guard or person has said whether its answers were good.")

    facts = [*describe_scores(scores), usage, *reliability.describe(), *remarks]
    if duplicates:
        verdict, main_reasons = f"use {duplicates[0].name} instead", [duplicates[0].describe(agent)]
    else:
        verdict, main_reasons = (SKIP, objections) if objections else (PROMOTE, facts)
    selection = select_temp_calls(journal, catalog, agent.name, agent.version)
    moved = journal.calls.uncounted(selection).calls
    if moved < stats.calls:
        main_reasons = [
            *main_reasons,
            f"Of the {pluralize(stats.calls, 'call')} under this name, a promotion takes {moved} "
            "along; other definitions keep the rest.",
        ]
    others = [*objections, *facts]
    return PromotionAdvice(agent.name, stats.calls, verdict, main_reasons, others, not agent.path)


def _describe_usage(calls: int, runs: int, flows: int, versions: int) -> str:
    if not calls:
        return "It has never been called."
    if runs < 2:
        return "It has been used in only 1 run."
    edited = f", in {versions} versions" if versions > 1 else ""
    return f"It was reused in {pluralize(runs, 'run')} of {pluralize(flows, 'flow')}{edited}."
