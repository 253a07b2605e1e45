"""Which permanent agents no longer earn their place. docs/lifecycle.md states these rules."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from agentctl.catalog.catalog import Catalog
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError
from agentctl.core.text import counted
from agentctl.runs.agent_files import Stored, remove
from agentctl.runs.clock import local_time
from agentctl.runs.evidence.reliability import Reliability
from agentctl.runs.flows import flows_calling
from agentctl.runs.locks import with_true_status
from agentctl.runs.project import Project
from agentctl.runs.search.finder import Finder
from agentctl.runs.search.likeness import Twin, twins_among
from agentctl.runs.unused import Unused
from agentctl.runs.usage import uses

Cause = Literal["unused", "failing", "duplicate"]

_FAILING = 0.5
_DAY = 24 * 3600


@dataclass
class Finding:
    agent: AgentSpec
    file: Stored
    calls: int
    born: float
    causes: dict[Cause, str] = field(default_factory=dict)
    needed: list[str] = field(default_factory=list)
    """Why it stays all the same."""
    remarks: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def reasons(self) -> list[str]:
        return [*self.causes.values(), *(self.needed or self.remarks)]


def own_agents(catalog: Catalog) -> list[AgentSpec]:
    """Two files with one name are left to `doctor`: `restore NAME` could not tell them apart."""
    permanent = [agent for agent in catalog.agents() if agent.kind == "permanent"]
    files = Counter(agent.name for agent in permanent)
    return sorted((a for a in permanent if files[a.name] == 1), key=lambda agent: agent.name)


def examine(
    project: Project, catalog: Catalog, unused: list[Unused], since: float, finder: Finder | None
) -> list[Finding]:
    """The agents that there is a cause to remove. `finder` is one over `own_agents`."""
    agents = own_agents(catalog)
    idle = {row.agent.path: row.last for row in unused}
    findings = []
    for agent, use in zip(agents, uses(project, catalog, agents), strict=True):
        file = Stored.read(agent)
        finding = Finding(agent, file, use.count, _born(catalog, file))
        if agent.path in idle and finding.born < since:
            finding.causes["unused"] = _idleness(finding, idle[agent.path])
        if failures := _failures(project, agent):
            finding.causes["failing"] = " ".join(["Its current version is failing.", *failures])
        findings.append(finding)
    twins = dict(zip((a.name for a in agents), twins_among(agents, agents, finder), strict=True))
    suspects = {
        finding.name: finding for finding in findings if finding.causes or twins[finding.name]
    }
    _note_needs(project, catalog, suspects)
    _settle_duplicates(suspects, twins)
    return [finding for finding in findings if finding.causes]


def _settle_duplicates(suspects: dict[str, Finding], twins: dict[str, list[Twin]]) -> None:
    """An agent goes only for a twin that stays, whatever else there is against that twin."""
    staying: dict[str, Finding] = {}
    heirs: dict[str, str] = {}
    for finding in sorted(suspects.values(), key=_claim):
        if twin := next((t for t in twins[finding.name] if t.agent.name in staying), None):
            keeper = staying[twin.agent.name]
            finding.causes["duplicate"] = f"{twin.sentence(finding.agent)} {_why(keeper, finding)}"
            if not finding.needed:
                heirs[keeper.name] = finding.name
        else:
            staying[finding.name] = finding
    for name, duplicate in heirs.items():
        staying[name].needed.append(f"It stays in the place of its duplicate {duplicate}.")


def remove_agents(project: Project, chosen: Sequence[Finding]) -> list[str]:
    """All or none, as `delete` would. Gives their paths."""
    paths = []
    with project.changing() as change:
        for finding in chosen:
            if list(map(Stored.read, change.catalog.named(finding.name, "permanent"))) != [
                finding.file
            ]:
                raise AgentctlError(
                    f"{finding.name} changed after it was proposed, so nothing was removed.",
                    "Run `agentctl prune` again.",
                )
            entry = change.entry(finding.name)
            change.set_entry(finding.name, None)
            paths.append(remove(change, finding.file, "permanent", "deleted", entry=entry))
    return paths


def _born(catalog: Catalog, file: Stored) -> float:
    """The earlier of two: a clone makes a file look new, and a first call makes its entry."""
    modified = Path(file.path or "").stat().st_mtime
    entry = {} if catalog.registry_error() else catalog.registry.entries.get(file.name, {})
    for written in (entry.get("created"), file.parsed.fields.get("created")):
        with suppress(ValueError, OverflowError):
            day = datetime.fromisoformat(str(written)).timestamp()
            return min(modified, day + _DAY - 1)
    return modified


def _idleness(finding: Finding, last: float | None) -> str:
    if last:
        return f"It has been unused since {local_time(last)[:10]}."
    dated = " with a date" if finding.calls else ""
    made = local_time(finding.born)[:10]
    return f"It is unused: no call{dated} is on record since it was made on {made}."


def _failures(project: Project, agent: AgentSpec) -> list[str]:
    tally = project.journal.tallies.by_version(agent.id).get(agent.version)
    if tally is None:
        return []
    outages = project.journal.outages.of(agent.id, version=agent.version)
    return Reliability(tally, outages).below(_FAILING)


def _note_needs(project: Project, catalog: Catalog, suspects: dict[str, Finding]) -> None:
    for finding in suspects.values():
        if flows := flows_calling(project, catalog, finding.agent):
            finding.needed.append(f"It is used by {', '.join(flows)}.")
    stopped: dict[str, list[str]] = {}
    for run in project.journal.runs.unfinished() if suspects else ():
        status = with_true_status(project, run).status
        for name in suspects.keys() & project.journal.runs.permanent_agents(run):
            if status in ("running", "paused"):
                suspects[name].needed.append(f"The {status} run {run.id} uses it.")
            else:
                stopped.setdefault(name, []).append(run.id)
    for name, runs in stopped.items():
        suspects[name].remarks.append(
            f"It is in {counted(len(runs), 'unfinished run')} (latest: {runs[0]}); "
            "a resume has its own copy."
        )


def _claim(finding: Finding) -> tuple[bool, bool, bool, int, float, str]:
    """Of two duplicates, the one that sorts first stays."""
    failing, unused = "failing" in finding.causes, "unused" in finding.causes
    return not finding.needed, failing, unused, -finding.calls, finding.born, finding.name


def _why(keeper: Finding, other: Finding) -> str:
    grounds = (
        "a flow or a run needs it",
        "it is not failing",
        "it is not unused",
        f"it has more calls ({keeper.calls:,} against {other.calls:,})",
        "it is older",
        "its name comes first",
    )
    ranks = zip(grounds, _claim(keeper), _claim(other), strict=True)
    return f"{keeper.name} stays, as {next(text for text, a, b in ranks if a != b)}."
