"""Feedback on a call's answer: a judge's verdict, a checkpoint's approval or a user's rating."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from agentctl.core.events import Answered, Event, StepFinished
from agentctl.core.subagents import is_child
from agentctl.flow.prompts import VERDICTS
from agentctl.journal.database import Store
from agentctl.journal.errors import translate_decode_errors

LATEST_CALL = "(SELECT max(number) FROM calls WHERE run = ? AND key = ? AND purpose = 'agent')"


class CallRef(msgspec.Struct, frozen=True):
    """Locates a recorded call. For a reused answer, `run` is the run that made the call."""

    agent: str
    run: int
    key: str


class FeedbackStore(Store):
    def record(self, run: int, event: Event) -> None:
        if isinstance(event, StepFinished) and event.key.endswith("+verdict"):
            judgement = event.judgement
            if judgement and judgement.trusted and judgement.choice is not None:
                self._set_verdict(run, event.key, passed=judgement.choice == 0)
        elif isinstance(event, Answered) and event.key.endswith("+verdict+confirm"):
            self._set_verdict(run, event.key, passed=event.reply.text == VERDICTS[0])
        elif isinstance(event, Answered) and event.about:
            self._set_approval(run, event)

    def rate(self, answers: Iterable[CallRef], good: bool | None) -> None:
        with self._db.transaction():
            statement = f"UPDATE calls SET rating = ? WHERE number = {LATEST_CALL}"
            self._db.execute_many(statement, [(good, call.run, call.key) for call in answers])

    def answered_calls(self, run: int) -> dict[str, CallRef]:
        """By step key, the calls that gave the run's answers."""
        rows = self._db.query(
            "SELECT key, agent, status FROM calls WHERE run = ? AND purpose = 'agent' "
            "ORDER BY number",
            run,
        )
        latest = {key: (agent, status) for key, agent, status in rows}
        own = {
            key: CallRef(agent, run, key)
            for key, (agent, status) in latest.items()
            if status == "passed" and not is_child(key)
        }
        return self._reused_calls(run) | own

    def _reused_calls(self, run: int) -> dict[str, CallRef]:
        """Finds the calls behind reused answers. Those of a trimmed run cannot be matched."""
        steps = [step for step in self._finished_steps(run) if step.reused_from]
        found = {}
        for run_id in {step.reused_from for step in steps}:
            for (source,) in self._db.query("SELECT number FROM runs WHERE id = ?", run_id):
                answers, keys = self.answered_calls(source), defaultdict[str, list[str]](list)
                for step in self._finished_steps(source):
                    if step.key in answers:
                        keys[step.digest].append(step.key)
                for step in steps:
                    if step.reused_from == run_id and (same_digest := keys[step.digest]):
                        source_key = step.key if step.key in same_digest else same_digest[0]
                        found[step.key] = answers[source_key]
        return found

    def _finished_steps(self, run: int) -> list[StepFinished]:
        rows = self._db.query(
            "SELECT event FROM events WHERE run = ? AND event LIKE ? ORDER BY number",
            *(run, '{"event":"StepFinished"%'),
        )
        with translate_decode_errors():
            return [msgspec.json.decode(event, type=StepFinished) for (event,) in rows]

    def _set_approval(self, run: int, event: Answered) -> None:
        """Records an approval: the last answer at the first checkpoint after the call."""
        approval = None if event.unattended else event.reply.action == "approve"
        self._db.execute_many(
            f"UPDATE calls SET approval = ?, checkpoint = ? WHERE number = {LATEST_CALL} "
            "AND status = 'passed' AND (checkpoint IS NULL OR checkpoint = ?)",
            [(approval, event.key, run, key, event.key) for key in event.about],
        )

    def _set_verdict(self, run: int, key: str, *, passed: bool) -> None:
        statement = f"UPDATE calls SET verdict = ? WHERE number = {LATEST_CALL}"
        self._db.execute(statement, passed, run, key.partition("+")[0])
