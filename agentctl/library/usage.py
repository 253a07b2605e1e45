"""Counts agents' calls. The journal is the source of truth; the registry is synced from it.

An agent's count is the registry's plus the journal's uncounted calls. With `usage = "journal"` the
calls stay uncounted, so the setting can be changed at any time.
"""

from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from agentctl.catalog.catalog import Catalog
from agentctl.catalog.registry import new_entry
from agentctl.core.agent import NAMESPACE, AgentSpec
from agentctl.journal.aggregates import CallStats
from agentctl.journal.calls import CallSelection, CallTransfer
from agentctl.journal.errors import JournalError
from agentctl.journal.journal import Journal
from agentctl.project.project import Project
from agentctl.project.provenance import Provenance
from agentctl.project.timestamps import format_iso_time, today
from agentctl.project.transaction import WorkspaceTransaction

_JOURNAL_TIP = (
    "This run changed the counts in {registry}, which git tracks. "
    'To keep them out of it, put usage = "journal" in agentctl.toml.'
)


class UsageCount(msgspec.Struct, frozen=True):
    count: int
    last: str | None


def usage_counts(project: Project, catalog: Catalog, agents: list[AgentSpec]) -> list[UsageCount]:
    """Returns each agent's count from the registry, plus the calls not yet synced to it."""
    try:
        return _usage_counts(project.journal, catalog, agents)
    except JournalError as error:
        project.warn_journal_unreadable(error)
        with closing(Journal(None)) as empty:
            return _usage_counts(empty, catalog, agents)


def _usage_counts(journal: Journal, catalog: Catalog, agents: list[AgentSpec]) -> list[UsageCount]:
    calls = journal.calls
    uncounted = calls.uncounted_by_agent("builtin", "plugin", "permanent", "claude", "remote")
    entries = {} if catalog.registry_error() else catalog.registry.entries
    counts, no_calls = [], CallStats()
    for agent in agents:
        if agent.kind == "temp":
            selection = select_temp_calls(journal, catalog, agent.name, agent.version)
            entry = _with_calls({}, calls.uncounted(selection))
        else:
            # Among the built-in agents, only the designers can have a registry entry.
            indexed = agent.kind in ("permanent", "builtin") and agent.id.startswith(NAMESPACE)
            stored = entries.get(agent.name, {}) if indexed else {}
            entry = _with_calls(stored, uncounted.get((agent.id, agent.kind), no_calls))
        counts.append(UsageCount(entry["usageCount"], entry["lastUsed"]))
    return counts


def select_temp_calls(journal: Journal, catalog: Catalog, name: str, version: str) -> CallSelection:
    """Selects a temp agent's calls by name, across edits, except those of other definitions."""
    versions = {
        *(agent.version for agent in catalog.named(name, "temp")),
        *(removal.version for removal in journal.removals.restorable_temp(name)),
        *journal.calls.temp_versions_in_use(NAMESPACE + name),
    }
    others = tuple(other for other in versions if other and other != version)
    return CallSelection(NAMESPACE + name, "temp", journal.calls.last_number(), None, others)


def sync_usage_counts(project: Project) -> bool:
    """Credits uncounted calls to their permanent agents. Returns whether the registry changed."""
    with project.transaction() as transaction:
        calls = transaction.journal.calls
        last = calls.last_number()
        waiting = calls.uncounted_by_agent("permanent") if transaction.counts_in_registry else {}
        for agent_id, kind in waiting | calls.uncounted_by_agent("temp"):
            permanent = transaction.catalog.named(agent_id.removeprefix(NAMESPACE), "permanent")
            if len(permanent) == 1:
                # Another run may have promoted a temp agent while this one was calling it.
                version = permanent[0].version if kind == "temp" else None
                selection = CallSelection(agent_id, kind, last, version)
                credit_calls(transaction, selection, permanent[0])
        return transaction.changes_registry


def take_journal_tip(project: Project) -> str | None:
    """A tip about `usage = "journal"` if git tracks the registry, once for each workspace."""
    workspace = project.workspace
    shown = workspace.state_dir / "usage-tip-shown"
    if shown.exists() or not Provenance(workspace).is_tracked(workspace.registry_path):
        return None
    try:
        shown.touch(exist_ok=False)
    except OSError:
        return None  # Another run has just shown it, or it would be shown at every run.
    return _JOURNAL_TIP.format(registry=workspace.display(workspace.registry_path))


def credit_calls(
    transaction: WorkspaceTransaction, selection: CallSelection, agent: AgentSpec
) -> None:
    """Assigns calls to a permanent agent, and adds the uncounted ones to its registry entry."""
    stats = transaction.journal.calls.uncounted(selection)
    in_registry = transaction.counts_in_registry
    if stats.last is not None and in_registry:
        entry = build_registry_entry(transaction, agent)
        transaction.set_entry(agent.name, _with_calls(entry, stats))
    if stats.last is not None or selection.agent != agent.id:
        transaction.transfer(CallTransfer(selection, agent.id, "permanent", in_registry))


def build_registry_entry(
    transaction: WorkspaceTransaction, agent: AgentSpec, previous: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Builds a permanent agent's entry from its file, keeping the old entry's other keys."""
    file = Path(agent.path or "").relative_to(transaction.workspace.agents_dir).as_posix()
    fresh = new_entry(agent, file, today())
    previous = previous or transaction.entry(agent.name) or fresh
    return previous | {key: fresh[key] for key in ("file", "description", "namespace")}


def _with_calls(entry: dict[str, Any], stats: CallStats) -> dict[str, Any]:
    times = (entry.get("lastUsed"), format_iso_time(stats.last) if stats.last else None)
    return entry | {
        "usageCount": entry.get("usageCount", 0) + stats.calls,
        "lastUsed": max(filter(None, times), default=None),
    }
