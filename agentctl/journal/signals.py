"""What was said of a call's answer afterwards. That it answered does not say it was good."""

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

    def _set_verdict(self, run: int, key: str, *, passed: bool) -> None:
        statement = f"UPDATE calls SET verdict = ? WHERE number = {LATEST_CALL}"
        self._db.run(statement, passed, run, key.partition("+")[0])
