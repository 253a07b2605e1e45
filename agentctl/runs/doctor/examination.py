"""Runs every check over a library."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from agentctl.catalog.agent_file import AgentFile
from agentctl.catalog.catalog import Catalog
from agentctl.runs.cleanup import removable
from agentctl.runs.doctor.findings import Finding
from agentctl.runs.doctor.flows import check_flows
from agentctl.runs.doctor.frontmatter import check_frontmatter, obstacle_to_rewriting
from agentctl.runs.doctor.library import Patient, read_library
from agentctl.runs.doctor.models import check_model
from agentctl.runs.doctor.names import check_names
from agentctl.runs.doctor.registry import RegistryCheck
from agentctl.runs.doctor.tools import check_tools
from agentctl.runs.doctor.twins import check_twins
from agentctl.runs.doctor.wording import check_wording
from agentctl.runs.project import Project
from agentctl.runs.search.finder import Finder


@dataclass(frozen=True)
class Examination:
    files: list[Patient]
    findings: list[Finding]
    """The most pressing first."""
    registry: RegistryCheck


def examine(
    project: Project, catalog: Catalog, *, project_only: bool, finder: Finder | None = None
) -> Examination:
    """Near-duplicates are sought among the agents of `finder`."""
    files = read_library(catalog, project_only=project_only)
    registry = RegistryCheck(project, catalog, files)
    findings = [
        *registry.findings(),
        *check_names(project.workspace, catalog, files),
        *check_flows(project),
        *(check_twins(finder, files) if finder else ()),
        *_leftovers(project),
        *_broken_registrations(catalog),
        *(() if project_only else _plugin_problems(project, catalog)),
    ]
    for file in files:
        findings += _check_file(project, file, file.agent) if file.agent else [_unreadable(file)]
    return Examination(files, sorted(findings, key=lambda finding: finding.order), registry)


def _check_file(project: Project, file: Patient, agent: AgentFile) -> list[Finding]:
    found = [
        *check_frontmatter(file, agent),
        *check_tools(file, agent),
        *check_model(project, file, agent),
    ]
    # A temp agent is made for one flow, and a plugin's wording is its author's business.
    if file.kind in ("permanent", "claude"):
        found += check_wording(file, agent)
    if any(each.fixable for each in found) and (obstacle := obstacle_to_rewriting(file, agent)):
        why = f" --fix leaves it, since {obstacle}."
        return [
            replace(each, fixable=False, hint=each.hint + why) if each.fixable else each
            for each in found
        ]
    return found


def _unreadable(file: Patient) -> Finding:
    # Markdown with no frontmatter at all is more likely a note than a lost agent.
    reason, hint = file.reason or "", file.hint or "Check that you may read it."
    is_note = reason.startswith(("The file has no frontmatter", "It is a link"))
    return file.finding("unreadable-file", reason, hint, error=not is_note)


def _leftovers(project: Project) -> Iterator[Finding]:
    hint = "Keep it with `agentctl promote NAME`; `agentctl cleanup` takes the rest."
    for agent in removable(project):
        message = f"No live or paused run needs {agent.name!r}."
        yield Finding("leftover-temp", "warning", Path(agent.path or ""), message, hint)


def _broken_registrations(catalog: Catalog) -> Iterator[Finding]:
    for each in catalog.registrations.contents.skipped:
        yield Finding("broken-registration", "error", each.path, each.reason, each.hint or "")


def _plugin_problems(project: Project, catalog: Catalog) -> Iterator[Finding]:
    for message in catalog.plugin_problems():
        if any(f"plugin {name!r}" in message for name in project.settings.plugins):
            path = project.workspace.settings_path
            hint = "Mend the plugin, or its line under [plugins] in agentctl.toml."
        else:
            path = catalog.claude_folders.user / "plugins" / "installed_plugins.json"
            hint = "Mend the file named, or install the plugin again in Claude Code."
        yield Finding("broken-plugin", "warning", path, message, hint)
