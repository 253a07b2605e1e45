"""What was said of a call's answer afterwards. That it answered does not say it was good."""

from collections.abc import Iterable

from agentctl.core.events import Answered, Event, StepFinished
from agentctl.flow.prompts import VERDICTS
from agentctl.journal.database import Database

LATEST_CALL = "(SELECT max(number) FROM calls WHERE run = ? AND key = ? AND purpose = 'agent')"


class Signals:
    def __init__(self, database: Database) -> None:
        self._db = database

    def record(self, run: int, event: Event) -> None:
        if isinstance(event, StepFinished) and event.key.endswith("+verdict"):
            judgement = event.judgement
            if judgement and judgement.trusted and judgement.choice is not None:
                self._set_verdict(run, event.key, passed=judgement.choice == 0)
        elif isinstance(event, Answered) and event.key.endswith("+verdict+confirm"):
            self._set_verdict(run, event.key, passed=event.reply.text == VERDICTS[0])
        elif isinstance(event, Answered) and event.about:
            self._set_approval(run, event)

    def rate(self, run: int, keys: Iterable[str], good: bool | None) -> None:
        with self._db.transaction():
            statement = f"UPDATE calls SET rating = ? WHERE number = {LATEST_CALL}"
            self._db.run_many(statement, [(good, run, key) for key in keys])

    def answered_steps(self, run: int) -> dict[str, str]:
        """The id of the agent, by the key of each step that one answered."""
        rows = self._db.rows(
            "SELECT key, agent, status FROM calls WHERE run = ? AND purpose = 'agent' "
            "ORDER BY number",
            run,
        )
        latest = {key: (agent, status) for key, agent, status in rows}
        return {key: agent for key, (agent, status) in latest.items() if status == "passed"}

    def _set_approval(self, run: int, event: Answered) -> None:
        """Only the first checkpoint after a call counts, by its last word if it is asked again."""
        approval = None if event.unattended else event.reply.action == "approve"
        self._db.run_many(
            f"UPDATE calls SET approval = ?, checkpoint = ? WHERE number = {LATEST_CALL} "
            "AND status = 'passed' AND (checkpoint IS NULL OR checkpoint = ?)",
            [(approval, event.key, run, key, event.key) for key in event.about],
        )

    def _set_verdict(self, run: int, key: str, *, passed: bool) -> None:
        statement = f"UPDATE calls SET verdict = ? WHERE number = {LATEST_CALL}"
        self._db.run(statement, passed, run, key.partition("+")[0])
