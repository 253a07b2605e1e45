"""Works out on the client where a run stands, by interpreting its Plan against the journal."""

from dataclasses import dataclass, field
from pathlib import Path

from agentctl.core.events import Event, Reply, RunEnded, StepFinished
from agentctl.flow.host import Confirmation, Paused, Stop
from agentctl.flow.interpreter import Ending, Interpreter
from agentctl.runs.past import Past, Request
from agentctl.runs.preview import Preview
from agentctl.runs.run import Run
from agentctl.runs.secrets import Secrets
from agentctl.temporal.flow_workflow import stand_ins
from agentctl.temporal.messages import SCRATCH


@dataclass
class Recap(Preview):
    """Unlike a resume, it takes a failure as it was."""

    finished: dict[str, StepFinished] = field(default_factory=dict)
    questions: dict[str, Stop | Confirmation] = field(default_factory=dict)

    async def ask(self, request: Stop | Confirmation) -> Reply:
        self.questions[request.key] = request
        return await super().ask(request)

    def _replay(self, request: Request) -> StepFinished:
        if request.key not in self.finished:
            raise Paused
        return self.finished[request.key]


async def recap(run: Run) -> tuple[Ending, Recap]:
    history: list[Event] = list(run.project.journal.runs.events(run.record))
    # The last word names the answers that a resume must forget.
    ended = history.pop() if history and isinstance(history[-1], RunEnded) else None
    past = Past(history, Secrets({}, {}), Path(SCRATCH, run.record.id))
    host = Recap(past, {}, finished=past.finished)
    ending = await Interpreter(run.plan, stand_ins(run.plan, run.record.id), host).run()
    if isinstance(ended, RunEnded):
        ending.status, ending.error = ended.status, ended.error
    return ending, host
