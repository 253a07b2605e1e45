"""Failed calls that say nothing of the agent: a bad key, a quota, a server that is down."""

from agentctl.core.agent import Kind
from agentctl.journal.database import Database

# The model wrote nothing. If the provider refused this very request, as invalid or as too long,
# the agent is to blame after all; only the event tells, so a trimmed call has the benefit of doubt.
_OUTAGES = """
    SELECT count(*) FROM (
        SELECT coalesce((
            SELECT json_extract(event, '$.outcome.error') FROM events
            WHERE run = calls.run AND number > asked AND event LIKE '{"event":"StepFinished"%'
            AND json_extract(event, '$.key') = calls.key ORDER BY number LIMIT 1
        ), '') AS error
        FROM calls WHERE agent = ? AND kind = coalesce(?, kind) AND version = coalesce(?, version)
        AND purpose = 'agent' AND status = 'failed' AND output_tokens = 0
    ) WHERE error NOT LIKE '% rejected the request%' AND error NOT LIKE 'The prompt is too long%'
"""


class Outages:
    def __init__(self, database: Database) -> None:
        self._db = database

    def of(self, agent: str, *, kind: Kind | None = None, version: str | None = None) -> int:
        count: int = self._db.rows(_OUTAGES, agent, kind, version)[0][0]
        return count
