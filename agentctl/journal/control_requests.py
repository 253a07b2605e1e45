"""Requests to stop a live run or change its limits. The run polls here, so there is no daemon."""

import msgspec

from agentctl.core.settings import Limits
from agentctl.journal.database import Store
from agentctl.journal.errors import translate_decode_errors
from agentctl.journal.runs import RunRecord


class ControlRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    stop: bool = False
    limits: Limits | None = None


class ControlRequestStore(Store):
    def add(self, run: RunRecord, request: ControlRequest) -> int:
        statement = "INSERT INTO orders (run, content) VALUES (?, ?)"
        return self._db.execute(statement, run.number, msgspec.json.encode(request).decode())

    def pending(self, run: RunRecord) -> dict[int, ControlRequest]:
        query = "SELECT number, content FROM orders WHERE run = ? ORDER BY number"
        rows = self._db.query(query, run.number)
        with translate_decode_errors():
            return {number: msgspec.json.decode(text, type=ControlRequest) for number, text in rows}

    def remove(self, number: int) -> None:
        self._db.execute("DELETE FROM orders WHERE number = ?", number)
