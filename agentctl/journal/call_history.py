"""Reads agents' recorded prompts and answers, for `compare` and for search."""

import msgspec

from agentctl.core.agent import AgentKind
from agentctl.core.events import StepFinished, StepStarted, StepStatus
from agentctl.core.model import Usage
from agentctl.journal.database import Store
from agentctl.journal.errors import translate_decode_errors
from agentctl.journal.format_2 import ALL_TIME

_MAX_TASKS_PER_AGENT = 20
# Bounds the work for an agent that was given the same few prompts a million times.
_MAX_CALLS_SCANNED = 200


class RecordedCall(msgspec.Struct, frozen=True):
    run: str
    key: str
    prompt: str
    answer: str
    status: StepStatus
    version: str
    model: str | None
    usage: Usage
    seconds: float


class CallHistory(Store):
    def latest(self, agent: str, limit: int) -> list[RecordedCall]:
        """The agent's calls, latest first, except those of trimmed runs."""
        rows = self._db.query(
            "SELECT calls.run, id, asked, event, calls.status, version FROM calls "
            "JOIN runs ON runs.number = calls.run JOIN events ON events.number = asked "
            "WHERE agent = ? AND NOT trimmed ORDER BY calls.ended DESC LIMIT ?",
            *(agent, limit),
        )
        found = []
        for run, run_id, start_number, event, status, version in rows:
            with translate_decode_errors():
                start = msgspec.json.decode(event, type=StepStarted)
            end = self._finish_after(run, start_number, start.key)
            step = run_id, start.key, start.prompt, end.outcome.output, status
            found.append(RecordedCall(*step, version, end.model, end.usage or Usage(), end.seconds))
        return found

    def last_model(self, agent: str, version: str) -> str | None:
        """The model on which that version of the agent last answered."""
        query = (
            "SELECT model FROM calls WHERE agent = ? AND version = ? AND purpose = 'agent' "
            "AND status = 'passed' ORDER BY ended DESC LIMIT 1"
        )
        return next((model for (model,) in self._db.query(query, agent, version)), None)

    def _finish_after(self, run: int, start_number: int, key: str) -> StepFinished:
        prefix = msgspec.json.encode({"event": "StepFinished", "key": key}).decode()[:-1] + ","
        [(event,)] = self._db.query(
            "SELECT event FROM events WHERE run = ? AND number > ? AND substr(event, 1, ?) = ? "
            "ORDER BY number LIMIT 1",
            *(run, start_number, len(prefix), prefix),
        )
        with translate_decode_errors():
            return msgspec.json.decode(event, type=StepFinished)

    def count_runs_and_flows(self, agent: str, kind: AgentKind | None = None) -> tuple[int, int]:
        """Counts the runs, and the distinct flows, that have called the agent."""
        [(runs, flows)] = self._db.query(
            "SELECT count(*), count(DISTINCT flow) FROM runs "
            "WHERE number IN (SELECT run FROM calls WHERE agent = ? AND kind = coalesce(?, kind))",
            *(agent, kind),
        )
        return runs, flows

    def successful_tasks(self) -> dict[str, list[str]]:
        """By agent id, the start of the latest distinct prompts that it handled well."""
        query = "SELECT DISTINCT agent FROM tallies WHERE day = ? AND passed > 0"
        agents = self._db.query(query, ALL_TIME)
        found = {agent: self._successful_tasks_for(agent) for (agent,) in agents}
        return {agent: tasks for agent, tasks in found.items() if tasks}

    def _successful_tasks_for(self, agent: str) -> list[str]:
        """Picks the successful tasks. A user's rating overrides verdicts and approvals."""
        rows = self._db.query(
            "SELECT task FROM (SELECT * FROM calls WHERE agent = ? ORDER BY ended DESC LIMIT ?) "
            "WHERE task IS NOT NULL AND status = 'passed' "
            "AND coalesce(rating, verdict IS NOT 0 AND approval IS NOT 0)",
            *(agent, _MAX_CALLS_SCANNED),
        )
        return list(dict.fromkeys(task for (task,) in rows))[:_MAX_TASKS_PER_AGENT]
