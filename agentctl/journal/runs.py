"""Stores runs and their events.

Every event is committed at once, so other processes see it and `kill -9` loses nothing. Only some
are synced to survive a power cut. The WAL is written in order, so the others reach the disk with
the next one that is.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import msgspec
from msgspec.structs import replace

from agentctl.core import events
from agentctl.core.errors import InvalidInput
from agentctl.core.events import AgentChosen, Event, RunEnded, RunStarted, RunStatus
from agentctl.journal.calls import CallStore
from agentctl.journal.database import Database
from agentctl.journal.errors import translate_decode_errors
from agentctl.journal.feedback import FeedbackStore
from agentctl.journal.versions import VersionStore

_COLUMNS = "number, id, flow, status, started, ended, error, trimmed"
_NOT_SYNCED = (
    events.StepWaits | events.StepStalled | events.Notice | events.Decided | events.EachStarted
)


class RunRecord(msgspec.Struct, frozen=True):
    number: int
    id: str
    flow: str
    status: RunStatus
    """`running` also for a run whose process died; only its lock can tell."""
    started: float
    ended: float | None
    error: str | None
    trimmed: bool = False
    """`prune` has deleted its events and its Plan."""


class RunStore:
    def __init__(self, database: Database, calls: CallStore) -> None:
        self._db = database
        self._calls = calls
        self._feedback = FeedbackStore(database)

    def create(
        self, run: str, flow: str, time: float, plan: bytes, options: bytes, needs: Iterable[str]
    ) -> RunRecord:
        """Stores a new run. `needs` names temp agents that cleanup must spare until it ends."""
        with self._db.transaction():
            record = self._insert(run, flow, time)
            statement = "INSERT INTO plans VALUES (?, ?, ?)"
            self._db.execute(statement, record.number, options.decode(), plan.decode())
            rows = [(record.number, name) for name in set(needs)]
            self._db.execute_many("INSERT INTO needs VALUES (?, ?)", rows)
        return record

    def append(self, run: RunRecord, event: Event) -> None:
        """Commits the event and the rows derived from it, and syncs them if it `_needs_sync`."""
        if _needs_sync(event):
            with self._db.transaction():
                self.append_in_transaction(run, event)
            return
        # Such an event writes a single row, so it needs no explicit transaction.
        self._db.execute("PRAGMA synchronous = NORMAL")
        try:
            self.append_in_transaction(run, event)
        finally:
            self._db.execute("PRAGMA synchronous = FULL")

    def add_finished(self, run: str, flow: str, events: Sequence[Event]) -> None:
        """Stores a run that has already ended, and has no Plan."""
        with self._db.transaction():
            record = self._insert(run, flow, events[0].time)
            for event in events:
                self.append_in_transaction(record, event)

    def _insert(self, run: str, flow: str, time: float) -> RunRecord:
        statement = "INSERT INTO runs (id, flow, status, started) VALUES (?, ?, 'running', ?)"
        number = self._db.execute(statement, run, flow, time)
        return RunRecord(number, run, flow, "running", time, None, None)

    def append_in_transaction(self, run: RunRecord, event: Event) -> None:
        """Like `append`, within the caller's transaction."""
        encoded = msgspec.json.encode(event).decode()
        statement = "INSERT INTO events (run, event) VALUES (?, ?)"
        number = self._db.execute(statement, run.number, encoded)
        self._calls.record(run.number, event, number)
        self._feedback.record(run.number, event)
        if isinstance(event, AgentChosen):
            VersionStore(self._db).save(event.agent, event.time)
        elif isinstance(event, RunStarted):
            self._set_status(run, "running", None, None)
        elif isinstance(event, RunEnded):
            self._set_status(run, event.status, event.time, event.error)

    def _set_status(
        self, run: RunRecord, status: RunStatus, ended: float | None, error: str | None
    ) -> None:
        statement = "UPDATE runs SET status = ?, ended = ?, error = ? WHERE number = ?"
        self._db.execute(statement, status, ended, error, run.number)

    def events(self, run: RunRecord) -> Iterator[Event]:
        return (event for _, event in self.events_after(run, 0))

    def events_after(self, run: RunRecord, seen: int) -> Iterator[tuple[int, Event]]:
        query = "SELECT number, event FROM events WHERE run = ? AND number > ? ORDER BY number"
        for number, event in self._db.stream(query, run.number, seen):
            with translate_decode_errors(run.id):
                yield number, _decoder().decode(event)

    def plan_and_options(self, run: RunRecord) -> tuple[str, str]:
        """The run's Plan and options, as JSON."""
        query = "SELECT plan, options FROM plans WHERE run = ?"
        for plan, options in self._db.query(query, run.number):
            return plan, options
        raise InvalidInput(f"Run {run.id} has no stored flow.", "Start a new run.")

    def permanent_agents(self, run: RunRecord) -> list[str]:
        """The names of the permanent agents in the run's Plan."""
        query = (
            "SELECT json_extract(value, '$.name') FROM plans, json_each(plan, '$.agents') "
            "WHERE run = ? AND json_extract(value, '$.kind') = 'permanent'"
        )
        return [name for (name,) in self._db.query(query, run.number)]

    def store_options(self, run: RunRecord, options: bytes) -> None:
        self._db.execute("UPDATE plans SET options = ? WHERE run = ?", options.decode(), run.number)

    def latest(self, limit: int = -1) -> list[RunRecord]:
        return self._select("WHERE NOT trimmed ORDER BY number DESC LIMIT ?", limit)

    def last_trimmed(self, flow: str | None = None, *, unfinished: bool = False) -> list[RunRecord]:
        """The latest trimmed run, as a list of at most one."""
        return self._select(
            "WHERE trimmed AND flow = coalesce(?, flow) AND NOT (? AND status = 'completed') "
            "ORDER BY number DESC LIMIT 1",
            *(flow, unfinished),
        )

    def get(self, number: int) -> RunRecord:
        return self._select("WHERE number = ?", number)[0]

    def find_by_prefix(self, prefix: str) -> list[RunRecord]:
        return self._select("WHERE substr(id, 1, ?) = ? ORDER BY number DESC", len(prefix), prefix)

    def unfinished(self) -> list[RunRecord]:
        return self._select("WHERE status != 'completed' AND NOT trimmed ORDER BY number DESC")

    def awaiting_promotion(self) -> list[RunRecord]:
        """The completed runs whose process died before it had carried out `--promote`."""
        return self._select(
            "WHERE status = 'completed' AND NOT trimmed AND number IN "
            "(SELECT run FROM plans WHERE instr(options, '\"promotion_pending\":true'))"
        )

    def needed_temp_agents(self, run: RunRecord) -> list[str]:
        rows = self._db.query("SELECT name FROM needs WHERE run = ?", run.number)
        return [name for (name,) in rows]

    def flows(self) -> list[str]:
        return [flow for (flow,) in self._db.query("SELECT DISTINCT flow FROM runs")]

    def _select(self, clause: str, *values: object) -> list[RunRecord]:
        rows = self._db.query(f"SELECT {_COLUMNS} FROM runs {clause}", *values)
        return [replace(RunRecord(*row), trimmed=bool(row[-1])) for row in rows]


def _needs_sync(event: Event) -> bool:
    """Whether the event must be synced. False only if losing it would not change a resume."""
    if isinstance(event, events.StepStarted):
        # An agent's call has side effects only through tools, whose intents are synced.
        return event.purpose == "command" or event.delegated
    return not isinstance(event, _NOT_SYNCED)


@cache
def _decoder() -> "msgspec.json.Decoder[Event]":
    return msgspec.json.Decoder(Event)
