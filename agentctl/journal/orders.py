"""What other processes ask of a live run. Its process looks here, so no daemon is needed."""

import msgspec

from agentctl.core.settings import Limits
from agentctl.journal.database import Database
from agentctl.journal.runs import RunRecord


class Order(msgspec.Struct, frozen=True, omit_defaults=True):
    stop: bool = False
    limits: Limits | None = None


class Orders:
    def __init__(self, database: Database) -> None:
        self._db = database

    def give(self, run: RunRecord, order: Order) -> int:
        statement = "INSERT INTO orders (run, content) VALUES (?, ?)"
        return self._db.run(statement, run.number, msgspec.json.encode(order).decode())

    def open(self, run: RunRecord) -> dict[int, Order]:
        rows = self._db.rows(
            "SELECT number, content FROM orders WHERE run = ? ORDER BY number", run.number
        )
        return {number: msgspec.json.decode(content, type=Order) for number, content in rows}

    def remove(self, number: int) -> None:
        self._db.run("DELETE FROM orders WHERE number = ?", number)
