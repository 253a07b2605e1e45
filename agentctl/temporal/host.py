"""The Host inside a workflow. Replay, retries and failures are decided as in a local run."""

import asyncio
from pathlib import Path

import msgspec
from temporalio import workflow

from agentctl.core.agent import AgentSpec
from agentctl.core.events import AgentChosen, Outcome
from agentctl.flow.host import AgentCall, Command, Halted, Vacancy
from agentctl.runs.local_host import LocalHost
from agentctl.runs.past import Past, Reusable
from agentctl.runs.secrets import Secrets
from agentctl.runs.stream import Stream
from agentctl.temporal.desk import WaitingDesk
from agentctl.temporal.dispatch import Dispatcher
from agentctl.temporal.messages import CHOICE, SCRATCH, Casting, Job, refuse_if_too_large
from agentctl.temporal.office import Office
from agentctl.temporal.outbox import Outbox
from agentctl.temporal.pace import Pace

# Search reads little more of a prompt than its opening, and a payload is small.
_PROMPT_CHARACTERS = 500


class TemporalHost(LocalHost):
    def __init__(self, job: Job) -> None:
        self.office, self._pace = Office(), Pace()
        self.outbox = Outbox(self._pace)
        no_secrets = Secrets({}, {})
        past = Past(job.past, no_secrets, Path(SCRATCH, job.run))
        self.stream = Stream(self.outbox.store, no_secrets, (), past.progress, workflow.time)
        self.desk = WaitingDesk(job, self.office, self.stream, past)
        self.dispatcher = Dispatcher(job, self.office, self._pace, self.stream, past, self.desk)
        self._library = job.library
        self._one_at_a_time = asyncio.Lock()
        nothing = Reusable("", (), no_secrets)
        super().__init__(self.dispatcher, self.desk, self.stream, past, nothing, self._fill)

    async def _step(self, request: AgentCall | Command) -> Outcome:
        # Also for a step that the past answers: a resume may go through thousands in a row.
        with self.office.at_work():
            await self._pace.make_room()
        return await super()._step(request)

    async def _fill(self, vacancy: Vacancy) -> AgentSpec:
        if known := self._past.choice(vacancy.key):
            return known.agent
        outlines = [
            msgspec.structs.replace(agent, prompt=agent.prompt[:_PROMPT_CHARACTERS], path=None)
            for agent in self._library
        ]
        casting = Casting(task=vacancy.task[:4000], library=outlines)
        with self.office.at_work():
            async with self._one_at_a_time:
                key = f"{vacancy.key}+auto"
                report = await self.dispatcher.carry_out(CHOICE, casting, key, "auto")
        if report.choice is None:
            raise Halted(f"step {vacancy.key} (auto) cannot start: {report.halt}")
        place, score, weak = report.choice
        agent = vacancy.fallback if weak else self._library[place]
        refuse_if_too_large(f"the agent {agent.name}", agent)
        self.stream.publish(AgentChosen(vacancy.key, agent, score, weak))
        return agent
