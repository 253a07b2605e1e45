"""The prompts that agents handled well, from which search learns what each is good for."""

from agentctl.journal.database import Database

_PROMPTS_AN_AGENT = 20
# Bounds the work for an agent that was given the same few prompts a million times.
_CALLS_LOOKED_AT = 200

# Leaps from one agent to the next in the index, and so reads no agent's calls through.
_AGENTS = """
    WITH RECURSIVE named (agent) AS (
        SELECT min(agent) FROM calls WHERE task IS NOT NULL
        UNION ALL
        SELECT (SELECT min(agent) FROM calls WHERE task IS NOT NULL AND agent > named.agent)
        FROM named WHERE agent IS NOT NULL
    ) SELECT agent FROM named WHERE agent IS NOT NULL
"""
_LATEST = """
    SELECT task FROM (
        SELECT * FROM calls WHERE task IS NOT NULL AND agent = ? ORDER BY number DESC LIMIT ?
    ) WHERE status = 'passed' AND verdict IS NOT 0
"""


class Handled:
    def __init__(self, database: Database) -> None:
        self._db = database

    def by_agent(self) -> dict[str, list[str]]:
        """By id, each agent's latest distinct prompts, the newest first."""
        found = {agent: self._of(agent) for (agent,) in self._db.rows(_AGENTS)}
        return {agent: tasks for agent, tasks in found.items() if tasks}

    def _of(self, agent: str) -> list[str]:
        tasks = (task for (task,) in self._db.rows(_LATEST, agent, _CALLS_LOOKED_AT))
        return list(dict.fromkeys(tasks))[:_PROMPTS_AN_AGENT]
