"""Runs and their events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import msgspec

from agentctl.core.errors import InvalidInput
from agentctl.core.events import AgentChosen, Event, RunEnded, RunStarted, RunStatus
from agentctl.journal.calls import Calls
from agentctl.journal.database import Database
from agentctl.journal.durability import needs_sync
from agentctl.journal.signals import Signals
from agentctl.journal.troubles import decoding
from agentctl.journal.versions import Versions

_COLUMNS = "number, id, flow, status, started, ended, error, trimmed"


@dataclass(frozen=True)
class RunRecord:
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


class Runs:
    def __init__(self, database: Database, calls: Calls) -> None:
        self._db = database
        self._calls = calls
        self._signals = Signals(database)

    def create(
        self, run: str, flow: str, time: float, plan: bytes, options: bytes, needs: Iterable[str]
    ) -> RunRecord:
        """`needs` names temp agents that no cleanup may take while the run is live or paused."""
        with self._db.transaction():
            record = self._insert(run, flow, time)
            number = record.number
            self._db.run(
                "INSERT INTO plans VALUES (?, ?, ?)", number, options.decode(), plan.decode()
            )
            self._db.run_many("INSERT INTO needs VALUES (?, ?)", [(number, n) for n in set(needs)])
        return record

    def append(self, run: RunRecord, event: Event) -> None:
        """Commits the event with all that follows from it, and syncs them if it `needs_sync`."""
        if needs_sync(event):
            with self._db.transaction():
                self.append_within(run, event)
            return
        # Nothing is stored beside such an event, so its one statement is its transaction.
        self._db.run("PRAGMA synchronous = NORMAL")
        try:
            self.append_within(run, event)
        finally:
            self._db.run("PRAGMA synchronous = FULL")

    def add_whole(self, run: str, flow: str, events: Sequence[Event]) -> None:
        """A run that has already ended, and has no Plan."""
        with self._db.transaction():
            record = self._insert(run, flow, events[0].time)
            for event in events:
                self.append_within(record, event)

    def _insert(self, run: str, flow: str, time: float) -> RunRecord:
        statement = "INSERT INTO runs (id, flow, status, started) VALUES (?, ?, 'running', ?)"
        return RunRecord(
            self._db.run(statement, run, flow, time), run, flow, "running", time, None, None
        )

    def append_within(self, run: RunRecord, event: Event) -> None:
        """Within the caller's transaction."""
        encoded = msgspec.json.encode(event).decode()
        number = self._db.run("INSERT INTO events (run, event) VALUES (?, ?)", run.number, encoded)
        self._calls.record(run.number, event, number)
        self._signals.record(run.number, event)
        if isinstance(event, AgentChosen):
            Versions(self._db).keep(event.agent, event.time)
        elif isinstance(event, RunStarted):
            self._set_status(run, "running", None, None)
        elif isinstance(event, RunEnded):
            self._set_status(run, event.status, event.time, event.error)

    def _set_status(
        self, run: RunRecord, status: RunStatus, ended: float | None, error: str | None
    ) -> None:
        statement = "UPDATE runs SET status = ?, ended = ?, error = ? WHERE number = ?"
        self._db.run(statement, status, ended, error, run.number)

    def events(self, run: RunRecord) -> Iterator[Event]:
        return (event for _, event in self.events_after(run, 0))

    def events_after(self, run: RunRecord, seen: int) -> Iterator[tuple[int, Event]]:
        query = "SELECT number, event FROM events WHERE run = ? AND number > ? ORDER BY number"
        for number, event in self._db.stream(query, run.number, seen):
            with decoding(run.id):
                yield number, _decoder().decode(event)

    def stored(self, run: RunRecord) -> tuple[str, str]:
        """The run's Plan and options, as JSON."""
        for plan, options in self._db.rows(
            "SELECT plan, options FROM plans WHERE run = ?", run.number
        ):
            return plan, options
        raise InvalidInput(f"Run {run.id} has no stored flow.", "Start a new run.")

    def permanent_agents(self, run: RunRecord) -> list[str]:
        """The names of those in its Plan."""
        query = (
            "SELECT json_extract(value, '$.name') FROM plans, json_each(plan, '$.agents') "
            "WHERE run = ? AND json_extract(value, '$.kind') = 'permanent'"
        )
        return [name for (name,) in self._db.rows(query, run.number)]

    def store_options(self, run: RunRecord, options: bytes) -> None:
        self._db.run("UPDATE plans SET options = ? WHERE run = ?", options.decode(), run.number)

    def latest(self, limit: int = -1) -> list[RunRecord]:
        return self._select("WHERE NOT trimmed ORDER BY number DESC LIMIT ?", limit)

    def last_trimmed(self, flow: str | None = None, *, unfinished: bool = False) -> list[RunRecord]:
        """One run, or none."""
        return self._select(
            "WHERE trimmed AND flow = coalesce(?, flow) AND NOT (? AND status = 'completed') "
            "ORDER BY number DESC LIMIT 1",
            *(flow, unfinished),
        )

    def numbered(self, number: int) -> RunRecord:
        return self._select("WHERE number = ?", number)[0]

    def starting_with(self, prefix: str) -> list[RunRecord]:
        return self._select("WHERE substr(id, 1, ?) = ? ORDER BY number DESC", len(prefix), prefix)

    def unfinished(self) -> list[RunRecord]:
        return self._select("WHERE status != 'completed' AND NOT trimmed ORDER BY number DESC")

    def needs(self, run: RunRecord) -> list[str]:
        return [
            name for (name,) in self._db.rows("SELECT name FROM needs WHERE run = ?", run.number)
        ]

    def flows(self) -> list[str]:
        return [flow for (flow,) in self._db.rows("SELECT DISTINCT flow FROM runs")]

    def _select(self, clause: str, *values: object) -> list[RunRecord]:
        rows = self._db.rows(f"SELECT {_COLUMNS} FROM runs {clause}", *values)
        return [replace(RunRecord(*row), trimmed=bool(row[-1])) for row in rows]


@cache
def _decoder() -> "msgspec.json.Decoder[Event]":
    return msgspec.json.Decoder(Event)
