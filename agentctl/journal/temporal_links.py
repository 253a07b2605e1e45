"""Links runs to their Temporal workflows, and tracks how much of each history is copied here."""

from collections.abc import Sequence
from itertools import count

import msgspec

from agentctl.core.events import Event
from agentctl.journal.database import Database
from agentctl.journal.runs import RunRecord, RunStore

SCHEDULED_PREFIX = "agentctl-scheduled-"
"""The id prefix of the workflows that a schedule starts."""


class TemporalLink(msgspec.Struct, frozen=True):
    run: RunRecord
    server: str
    """A `TemporalServer` as JSON, without its API key."""
    workflow: str
    position: int
    """The id of the last history entry that the journal has."""
    is_open: bool
    is_finalized: bool
    """A client has shown its result, and promoted or cleaned up its temp agents."""


class TemporalLinkStore:
    def __init__(self, database: Database, runs: RunStore) -> None:
        self._db = database
        self._runs = runs

    def create(self, run: RunRecord, server: str, workflow: str | None = None) -> TemporalLink:
        """Links a run to a new workflow: its first, or one that resumes it."""
        with self._db.transaction():
            earlier = self._db.query("SELECT count(*) FROM links WHERE run = ?", run.number)[0][0]
            # If the run began in another workspace, the journal may lack its first workflows.
            names = (f"agentctl-{run.id}" + f"-{n + 1}" * bool(n) for n in count(earlier))
            workflow = workflow or next(name for name in names if not self.has_workflow(name))
            statement = "INSERT INTO links (run, server, workflow) VALUES (?, ?, ?)"
            self._db.execute(statement, run.number, server, workflow)
            self._db.execute("UPDATE runs SET status = 'running' WHERE number = ?", run.number)
        return TemporalLink(run, server, workflow, 0, is_open=True, is_finalized=False)

    def latest(self, run: RunRecord) -> TemporalLink | None:
        query = (
            "SELECT server, workflow, position, is_open, is_settled FROM links WHERE run = ? "
            "ORDER BY number DESC LIMIT 1"
        )
        return next((TemporalLink(run, *row) for row in self._db.query(query, run.number)), None)

    def list_open(self) -> list[TemporalLink]:
        runs = self._select_runs("SELECT run FROM links WHERE is_open")
        return [link for run in runs if (link := self.latest(run))]

    def last_unfinalized(self) -> list[RunRecord]:
        """The latest unscheduled run that completed with no client, as a list of at most one."""
        query = (
            "SELECT run FROM links JOIN runs ON runs.number = run WHERE NOT is_settled "
            "AND status = 'completed' AND NOT trimmed AND workflow NOT LIKE ? "
            "ORDER BY run DESC LIMIT 1"
        )
        return self._select_runs(query, f"{SCHEDULED_PREFIX}%")

    def last_starts(self, prefix: str) -> list[tuple[str, float]]:
        """For each server, the start time of the latest run whose workflow id has this prefix."""
        query = (
            "SELECT server, max(started) FROM links JOIN runs ON runs.number = run "
            "WHERE workflow LIKE ? GROUP BY server"
        )
        return [(server, started) for server, started in self._db.query(query, f"{prefix}%")]

    def awaiting_promotion(self) -> list[RunRecord]:
        """The runs that completed with no client there to carry out their `--promote`."""
        return self._select_runs(
            "SELECT DISTINCT links.run FROM links JOIN runs ON runs.number = links.run "
            "JOIN plans ON plans.run = links.run WHERE NOT is_settled AND status = 'completed' "
            "AND json_extract(options, '$.promote') != 'none'"
        )

    def has_workflow(self, workflow: str) -> bool:
        return bool(self._db.query("SELECT 1 FROM links WHERE workflow = ?", workflow))

    def append(
        self, link: TemporalLink, position: int, events: Sequence[Event], *, closes: bool
    ) -> None:
        """Appends a history entry's events exactly once, however many processes read it."""
        with self._db.transaction():
            query = "SELECT 1 FROM links WHERE workflow = ? AND position < ? AND is_open"
            if self._db.query(query, link.workflow, position):
                for event in events:
                    self._runs.append_in_transaction(link.run, event)
                statement = "UPDATE links SET position = ?, is_open = ? WHERE workflow = ?"
                self._db.execute(statement, position, not closes, link.workflow)

    def mark_finalized(self, run: RunRecord) -> None:
        """Marks the run as finalized, or as taken over by a local process."""
        self._db.execute("UPDATE links SET is_settled = 1 WHERE run = ?", run.number)

    def _select_runs(self, query: str, *values: object) -> list[RunRecord]:
        return [self._runs.get(run) for (run,) in self._db.query(query, *values)]
