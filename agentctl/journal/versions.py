"""Every definition that an agent has had, identified by its content hash."""

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.journal.database import Store
from agentctl.journal.errors import translate_decode_errors


class StoredVersion(msgspec.Struct, frozen=True):
    hash: str
    spec: AgentSpec
    content: bytes | None
    """The last content of the agent's file at this version, if it had a file."""
    first_seen: float


class VersionStore(Store):
    def save(self, agent: AgentSpec, time: float, content: bytes | None = None) -> None:
        self._db.execute(
            "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
            "SET definition = excluded.definition, content = excluded.content "
            "WHERE excluded.content IS NOT NULL",
            *(agent.id, agent.version, agent.kind, time),
            *(msgspec.json.encode(agent).decode(), content),
        )

    def has(self, agent: AgentSpec, content: bytes | None) -> bool:
        query = "SELECT content FROM versions WHERE agent = ? AND version = ?"
        rows = self._db.query(query, agent.id, agent.version)
        return any(content in (None, stored) for (stored,) in rows)

    def for_agent(self, agent: str) -> list[StoredVersion]:
        """The agent's versions, oldest first."""
        rows = self._db.query(
            "SELECT version, definition, content, first_seen FROM versions WHERE agent = ? "
            "ORDER BY first_seen, rowid",
            agent,
        )
        with translate_decode_errors():
            return [
                StoredVersion(version, msgspec.json.decode(spec, type=AgentSpec), content, seen)
                for version, spec, content, seen in rows
            ]
