"""The journal as a whole."""

from pathlib import Path

from agentctl.journal.calls import Calls
from agentctl.journal.database import Database
from agentctl.journal.handled import Handled
from agentctl.journal.orders import Orders
from agentctl.journal.removals import Removals
from agentctl.journal.runs import Runs


class Journal:
    def __init__(self, path: Path | None) -> None:
        self._db = Database(path)
        self.calls = Calls(self._db)
        self.runs = Runs(self._db, self.calls)
        self.handled = Handled(self._db)
        self.orders = Orders(self._db)
        self.removals = Removals(self._db)
        self.transaction = self._db.transaction
        self.close = self._db.close

    def pending(self) -> tuple[bytes, int] | None:
        """The change to the workspace that is under way, and how many of its steps are done."""
        rows = self._db.rows("SELECT change, done FROM pending")
        return rows[0] if rows else None

    def begin_change(self, change: bytes) -> None:
        self._db.run("INSERT OR REPLACE INTO pending VALUES (1, 0, ?)", change)

    def advance_change(self, done: int) -> None:
        self._db.run("UPDATE pending SET done = ?", done)

    def end_change(self) -> None:
        self._db.run("DELETE FROM pending")
