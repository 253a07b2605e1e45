"""What an agent was asked, and what it answered."""

from dataclasses import dataclass

import msgspec

from agentctl.core.agent import Kind
from agentctl.core.events import StepFinished, StepStarted, StepStatus
from agentctl.core.model import Usage
from agentctl.journal.database import Database
from agentctl.journal.format_2 import ALL_TIME
from agentctl.journal.troubles import decoding

_PROMPTS_AN_AGENT = 20
# Bounds the work for an agent that was given the same few prompts a million times.
_CALLS_LOOKED_AT = 200


@dataclass(frozen=True)
class RecordedCall:
    run: str
    key: str
    prompt: str
    answer: str
    status: StepStatus
    version: str
    model: str | None
    usage: Usage
    seconds: float


class Recorded:
    def __init__(self, database: Database) -> None:
        self._db = database

    def calls(self, agent: str, limit: int) -> list[RecordedCall]:
        """The latest first. Those of trimmed runs are gone."""
        rows = self._db.rows(
            "SELECT calls.run, id, asked, event, calls.status, version FROM calls "
            "JOIN runs ON runs.number = calls.run JOIN events ON events.number = asked "
            "WHERE agent = ? AND NOT trimmed ORDER BY calls.ended DESC LIMIT ?",
            *(agent, limit),
        )
        found = []
        for run, run_id, asked, event, status, version in rows:
            with decoding():
                start = msgspec.json.decode(event, type=StepStarted)
            end = self._finish_after(run, asked, start.key)
            step = run_id, start.key, start.prompt, end.outcome.output, status
            found.append(RecordedCall(*step, version, end.model, end.usage or Usage(), end.seconds))
        return found

    def _finish_after(self, run: int, asked: int, key: str) -> StepFinished:
        opening = msgspec.json.encode({"event": "StepFinished", "key": key}).decode()[:-1] + ","
        [(event,)] = self._db.rows(
            "SELECT event FROM events WHERE run = ? AND number > ? AND substr(event, 1, ?) = ? "
            "ORDER BY number LIMIT 1",
            *(run, asked, len(opening), opening),
        )
        with decoding():
            return msgspec.json.decode(event, type=StepFinished)

    def spread(self, agent: str, kind: Kind | None = None) -> tuple[int, int]:
        """In how many runs it was called, and in how many different flows."""
        [(runs, flows)] = self._db.rows(
            "SELECT count(*), count(DISTINCT flow) FROM runs "
            "WHERE number IN (SELECT run FROM calls WHERE agent = ? AND kind = coalesce(?, kind))",
            *(agent, kind),
        )
        return runs, flows

    def handled_well(self) -> dict[str, list[str]]:
        """By id, the start of each agent's latest distinct prompts, from which search learns."""
        query = "SELECT DISTINCT agent FROM tallies WHERE day = ? AND passed > 0"
        agents = self._db.rows(query, ALL_TIME)
        found = {agent: self._handled_well_by(agent) for (agent,) in agents}
        return {agent: tasks for agent, tasks in found.items() if tasks}

    def _handled_well_by(self, agent: str) -> list[str]:
        """A person's rating outweighs the other signals."""
        rows = self._db.rows(
            "SELECT task FROM (SELECT * FROM calls WHERE agent = ? ORDER BY ended DESC LIMIT ?) "
            "WHERE task IS NOT NULL AND status = 'passed' "
            "AND coalesce(rating, verdict IS NOT 0 AND approval IS NOT 0)",
            *(agent, _CALLS_LOOKED_AT),
        )
        return list(dict.fromkeys(task for (task,) in rows))[:_PROMPTS_AN_AGENT]
