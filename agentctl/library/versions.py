"""Saves and loads an agent's versions, each with its scores and the stats of its calls."""

import time
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from agentctl.core.agent import NAMESPACE, AgentSpec
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.journal.aggregates import CallStats
from agentctl.journal.journal import Journal
from agentctl.journal.scores import Score
from agentctl.library.agent_files import EditableKind, StoredAgent
from agentctl.project.project import Project

_SHORT_HASH_DIGITS = 7
_MIN_HASH_DIGITS = 4


class AgentVersion(msgspec.Struct, frozen=True):
    number: int
    hash: str
    spec: AgentSpec
    content: bytes | None
    first_seen: float | None
    """None for the file as it is now, if agentctl has neither run nor written it."""
    stats: CallStats
    scores: tuple[Score, ...] = ()
    """One for each model and eval file, latest first."""
    last_trial: float | None = None

    @property
    def last_tried(self) -> float:
        """When it last ran, in a call or in an eval's trial. Zero if it never did."""
        return max(self.stats.last or 0, self.last_trial or 0)

    @property
    def label(self) -> str:
        return f"v{self.number} ({self.hash[:_SHORT_HASH_DIGITS]})"


class VersionHistory(msgspec.Struct, frozen=True):
    id: str
    current: AgentSpec | None
    """None when it has no usable file: it was cleaned up or deleted, or an edit broke it."""
    versions: list[AgentVersion]
    """The oldest first."""

    @property
    def name(self) -> str:
        return self.id.removeprefix(NAMESPACE)

    @property
    def current_version(self) -> AgentVersion | None:
        wanted = self.current.version if self.current else None
        return next((entry for entry in self.versions if entry.hash == wanted), None)

    @property
    def latest(self) -> AgentVersion:
        """The current version or, for an agent with no file, the one that last ran."""
        return self.current_version or self.last_run_except(None) or self.versions[-1]

    def last_run_except(self, version: AgentVersion | None) -> AgentVersion | None:
        """Returns the version that ran most recently, other than the given one."""
        ran = (entry for entry in self.versions if entry.stats.last and entry is not version)
        return max(ran, key=lambda entry: entry.stats.last or 0, default=None)

    def find_version(self, reference: str) -> AgentVersion:
        """Finds a version by number (`2`, `v2`) or hash prefix."""
        hint = f"`agentctl history {self.name}` lists its versions."
        wanted = reference.strip().lower()
        matches = [v for v in self.versions if wanted.removeprefix("v") == str(v.number)]
        if not matches and len(wanted) >= _MIN_HASH_DIGITS:
            matches = [v for v in self.versions if v.hash.startswith(wanted)]
        if len(matches) != 1:
            problem = "several versions" if matches else "no version"
            raise InvalidInput(f"{self.name} has {problem} {reference!r}.", hint)
        return matches[0]


def load_version_history(project: Project, reference: str) -> VersionHistory:
    """Loads the history of a name, which continues across edits, cleanups and promotion."""
    journal = project.journal
    try:
        current = project.catalog().resolve(reference).agent
        agent_id = current.id
    except AgentNotFound as error:
        known = filter(journal.versions.for_agent, (NAMESPACE + error.name, error.name))
        current, agent_id = None, next(known, "") or project.resolve(reference).agent.id
    stats = journal.aggregates.by_version(agent_id)
    stored = journal.versions.for_agent(agent_id)
    rows: list[tuple[str, AgentSpec, bytes | None, float | None]]
    rows = [(row.hash, row.spec, row.content, row.first_seen) for row in stored]
    if current and all(row.hash != current.version for row in stored):
        rows.append((current.version, current, None, None))
    scores = journal.scores.for_agent(agent_id)
    last_trials = journal.trials.last_ended(agent_id)
    versions = []
    for number, row in enumerate(rows, 1):
        own_scores = tuple(score for score in scores if score.version == row[0])
        own_stats, last_trial = stats.get(row[0], CallStats()), last_trials.get(row[0])
        versions.append(AgentVersion(number, *row, own_stats, own_scores, last_trial))
    return VersionHistory(agent_id, current, versions)


def save_versions(journal: Journal, agents: Iterable[AgentSpec]) -> None:
    """Saves the agents about to run, each with its file unless that has changed since."""
    for agent in agents:
        file = _read_agent_file(agent)
        if not journal.versions.has(agent, file.content if file else None):
            unchanged = file and file.is_valid and file.version == agent.version
            journal.versions.save(agent, time.time(), file.content if file and unchanged else None)


def save_file_version(
    journal: Journal, file: StoredAgent, kind: EditableKind, *, if_new: bool = False
) -> None:
    """Saves a file as a version. `if_new` keeps a known version's old text, for `rollback`."""
    if file.is_valid:
        agent = file.parsed.to_spec(kind, path=file.path)
        if not (if_new and journal.versions.has(agent, None)):
            journal.versions.save(agent, time.time(), file.content)


def _read_agent_file(agent: AgentSpec) -> StoredAgent | None:
    if agent.path and agent.kind in ("permanent", "temp", "claude"):
        with suppress(OSError):  # Another run has cleaned it up; the Plan has its definition.
            return StoredAgent.read(agent)
    return None
