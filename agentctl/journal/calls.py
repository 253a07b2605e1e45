"""Model calls that ended: the record behind `usageCount` and `stats`."""

from typing import Any

import msgspec

from agentctl.core.agent import Kind
from agentctl.core.events import Event, StepFinished, StepRevised, StepStarted, TurnFinished
from agentctl.core.wording import AUTO, task_in
from agentctl.journal.database import Database
from agentctl.journal.signals import LATEST_CALL
from agentctl.journal.tallies import SUMS_OF_CALLS, Tallies, Tally
from agentctl.journal.versions import Versions

__all__ = ["Calls", "Selection", "Tally", "Transfer"]


class Selection(msgspec.Struct, frozen=True):
    """Some of one agent's calls."""

    agent: str
    kind: Kind
    up_to: int
    """The number of the last call when the selection was made; later ones are not in it."""
    only_version: str | None = None
    except_versions: tuple[str, ...] = ()

    def clause(self) -> tuple[str, tuple[Any, ...]]:
        excepted = ", ".join("?" * len(self.except_versions))
        return (
            "kind = ? AND agent = ? AND number <= ? "
            f"AND version = coalesce(?, version) AND version NOT IN ({excepted})",
            (self.kind, self.agent, self.up_to, self.only_version, *self.except_versions),
        )


class Transfer(msgspec.Struct, frozen=True):
    """Gives calls to an agent. Those of a permanent agent are then in its `usageCount`."""

    calls: Selection
    agent: str
    kind: Kind


class Calls:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._open: dict[tuple[int, str], tuple[int, str | None]] = {}

    def record(self, run: int, event: Event, number: int = 0) -> None:
        """`number` is the event's own."""
        if isinstance(event, StepStarted) and event.purpose == "agent":
            # A search that learnt from its own choices would only grow surer of its mistakes.
            task = None if event.label == AUTO else task_in(event.prompt)
            self._open[run, event.key] = number, task
        elif isinstance(event, StepFinished) and event.usage:
            agent, usage = event.agent, event.usage
            self._db.run(
                "INSERT INTO calls (run, key, purpose, agent, kind, version, model, status, "
                "input_tokens, output_tokens, cost, seconds, ended, asked, task) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                *(run, event.key, event.purpose),
                *((agent.id, agent.kind, agent.version) if agent else (None, None, None)),
                *(event.model, event.outcome.status),
                *(usage.input_tokens, usage.output_tokens, usage.cost, event.seconds, event.time),
                *self._open.pop((run, event.key), (None, None)),
            )
            # The step's own row includes its turns. They are emptied, so no number is used twice.
            self._db.run(
                "UPDATE calls SET input_tokens = 0, output_tokens = 0, cost = 0 "
                "WHERE run = ? AND key = ? AND purpose = 'turn'",
                *(run, event.key),
            )
        elif isinstance(event, TurnFinished):
            # So that a run which stops inside a tool loop still shows what it has spent.
            usage = event.turn.usage
            self._db.run(
                "INSERT INTO calls (run, key, purpose, status, input_tokens, output_tokens, cost, "
                "seconds, ended) VALUES (?, ?, 'turn', 'passed', ?, ?, ?, 0, ?)",
                *(run, event.key, usage.input_tokens, usage.output_tokens, usage.cost, event.time),
            )
        elif isinstance(event, StepRevised):
            self._db.run(
                f"UPDATE calls SET status = ? WHERE number = {LATEST_CALL}",
                *(event.outcome.status, run, event.key),
            )

    def last_number(self) -> int:
        return self._db.rows("SELECT max(number) FROM calls")[0][0] or 0

    def earliest(self) -> float | None:
        time: float | None = self._db.rows("SELECT min(ended) FROM calls")[0][0]
        return time

    def last_number_before(self, time: float) -> int:
        return self._db.rows("SELECT max(number) FROM calls WHERE ended <= ?", time)[0][0] or 0

    def temp_versions_in_use(self, agent: str) -> list[str]:
        """The versions of a temp agent that running or paused runs have called."""
        rows = self._db.rows(
            "SELECT DISTINCT version FROM calls JOIN runs ON runs.number = run "
            "WHERE counted = 0 AND kind = 'temp' AND agent = ? "
            "AND runs.status IN ('running', 'paused')",
            agent,
        )
        return [version for (version,) in rows]

    def uncounted(self, selection: Selection) -> Tally:
        clause, values = selection.clause()
        query = f"SELECT {SUMS_OF_CALLS} FROM calls WHERE counted = 0 AND {clause}"
        return Tally.of_sums(self._db.rows(query, *values)[0])

    def uncounted_by_agent(self, *kinds: Kind) -> dict[tuple[str, Kind], Tally]:
        """Only the calls of permanent agents are ever counted, so the sums serve for the rest."""
        others = {*kinds} - {"permanent"}
        sums = self.since(0) if others else {}
        found = {(agent, kind): tally for (agent, kind), tally in sums.items() if kind in others}
        if "permanent" in kinds:
            found |= self._by_agent("counted = 0 AND kind = 'permanent'")
        return found

    def since(self, time: float) -> dict[tuple[str, Kind], Tally]:
        return Tallies(self._db).since(time)

    def of_run_by_agent(self, run: int) -> dict[tuple[str, Kind], Tally]:
        return self._by_agent("run = ?", run)

    def of_run(self, run: int) -> Tally:
        return Tally.of_sums(
            self._db.rows(f"SELECT {SUMS_OF_CALLS} FROM calls WHERE run = ?", run)[0]
        )

    def of_run_by_key(self, run: int) -> dict[str, Tally]:
        rows = self._db.rows(
            f"SELECT key, {SUMS_OF_CALLS} FROM calls WHERE run = ? GROUP BY key", run
        )
        return {key: Tally.of_sums(tally) for key, *tally in rows}

    def transfer(self, transfer: Transfer) -> None:
        clause, values = transfer.calls.clause()
        if transfer.agent != transfer.calls.agent:
            Versions(self._db).hand_over(transfer)
        # Calls that are counted already need no writing unless their agent is renamed.
        counted = "0" if transfer.agent == transfer.calls.agent else "0, 1"
        self._db.run(
            f"UPDATE calls SET agent = ?, kind = ?, counted = ? "
            f"WHERE counted IN ({counted}) AND {clause}",
            *(transfer.agent, transfer.kind, transfer.kind == "permanent", *values),
        )

    def _by_agent(self, clause: str, *values: object) -> dict[tuple[str, Kind], Tally]:
        rows = self._db.rows(
            f"SELECT agent, kind, {SUMS_OF_CALLS} FROM calls "
            f"WHERE agent IS NOT NULL AND {clause} GROUP BY kind, agent",
            *values,
        )
        return {(agent, kind): Tally.of_sums(tally) for agent, kind, *tally in rows}
