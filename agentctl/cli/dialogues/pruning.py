"""Takes `prune` through the terminal: the evidence, the proposal, the choice and the result."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from rich.filesize import decimal

from agentctl.cli import output
from agentctl.cli.advising import BY_TEXT_ALONE
from agentctl.cli.dialogues import terminal
from agentctl.cli.views import usage
from agentctl.cli.views.indexing import shown_finder
from agentctl.cli.views.pruning import proposal_lines
from agentctl.core.errors import AgentctlError
from agentctl.core.text import counted
from agentctl.journal.runs import RunRecord
from agentctl.runs.evidence.pruning import Finding, examine, own_agents, remove_agents
from agentctl.runs.evidence.trimming import OldRuns, compact, trim
from agentctl.runs.project import Project
from agentctl.runs.unused import unused_agents
from agentctl.search import NoEmbeddingModel

Report = Callable[[str], None]


def examine_agents(project: Project, since: float) -> list[Finding]:
    catalog = project.catalog()
    if problem := catalog.registry_error():
        raise problem  # Without its dates, agents that are in use would look unused.
    if not (agents := own_agents(catalog)):
        return []
    folder = catalog.claude_folders.transcripts
    with usage.read_with_progress(folder) as claude:
        unused, coverage = unused_agents(project, catalog, claude, since), claude.coverage()
    with ExitStack() as stack:
        finder = None
        try:
            if len(agents) > 1:
                finder = stack.enter_context(shown_finder(project, agents, download=False))
        except NoEmbeddingModel:
            output.explain(BY_TEXT_ALONE)
        findings = examine(project, catalog, unused, since, finder)
    if any("unused" in finding.causes for finding in findings):
        usage.show_coverage(coverage, folder)
        usage.show_reach(project.journal.calls.earliest(), coverage.earliest, since)
    return findings


def show_proposal(findings: Sequence[Finding], old: OldRuns, *, to_stderr: bool) -> None:
    out = output.console(stderr=to_stderr)
    for line in proposal_lines(findings, old, out.width if out.is_terminal else None):
        out.print(output.plain(line), style="" if line[:1] == " " else "bold", soft_wrap=True)


def choose(agents: list[Finding], runs: list[RunRecord]) -> tuple[list[Finding], list[RunRecord]]:
    """Both questions come before any change, so that leaving the dialogue changes nothing."""
    with terminal.abandonable("Nothing was changed."):
        output.say()
        if agents:
            question = "Select agents to remove (space-separated numbers, 'all' or 'none'):"
            agents = [agents[n] for n in terminal.select(question, [each.name for each in agents])]
        question = f"Trim {counted(len(runs), 'run')}? This cannot be undone."
        if runs and not terminal.confirm(question, default=False):
            runs = []
    if not (agents or runs):
        output.say("Nothing was changed.")
    return agents, runs


def remove(project: Project, agents: Sequence[Finding], report: Report) -> None:
    for agent, path in zip(agents, remove_agents(project, agents) if agents else (), strict=True):
        report(f"Removed {path} (undo: agentctl restore {agent.name})")


def trim_runs(
    project: Project, runs: Sequence[RunRecord], before: float, report: Report
) -> list[str]:
    trimmed = [run.id for run in trim(project, runs, before)]
    for run in sorted({run.id for run in runs}.difference(trimmed)):
        output.warn(f"Run {run} is in use again, and was left alone.")
    if trimmed:
        report(f"Trimmed {counted(len(trimmed), 'run')}.")
    return trimmed


def give_space_back(project: Project, report: Report) -> int:
    try:
        freed = compact(project)
    except AgentctlError as error:
        output.warn(f"The journal's file keeps its size for now. {error.message}")
        output.explain("New runs use the freed space; a later `agentctl prune` gives it back.")
        return 0
    if freed:
        report(f"The journal is {decimal(freed)} smaller.")
    return freed
