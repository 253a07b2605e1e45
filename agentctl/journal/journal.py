"""The journal as a whole."""

from pathlib import Path

from agentctl.journal.calls import Calls
from agentctl.journal.database import Database
from agentctl.journal.links import Links
from agentctl.journal.orders import Orders
from agentctl.journal.outages import Outages
from agentctl.journal.recorded import Recorded
from agentctl.journal.removals import Removals
from agentctl.journal.runs import Runs
from agentctl.journal.signals import Signals
from agentctl.journal.tallies import Tallies
from agentctl.journal.trimming import Trimming
from agentctl.journal.versions import Versions


class Journal:
    def __init__(self, path: Path | None) -> None:
        self._db = Database(path)
        self.calls = Calls(self._db)
        self.runs = Runs(self._db, self.calls)
        self.tallies = Tallies(self._db)
        self.recorded = Recorded(self._db)
        self.signals = Signals(self._db)
        self.versions = Versions(self._db)
        self.links = Links(self._db, self.runs)
        self.orders = Orders(self._db)
        self.removals = Removals(self._db)
        self.outages = Outages(self._db)
        self.trimming = Trimming(self._db)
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
