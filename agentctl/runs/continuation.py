"""Finds a finished agent step in the journal, and reads its conversation for a new run."""

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import InvalidInput
from agentctl.core.events import AgentChosen, Callee, Event, Outcome, StepFinished, StepStarted
from agentctl.core.model import Message
from agentctl.core.subagents import is_child
from agentctl.flow.host import REPAIR_SUFFIX
from agentctl.flow.plan import CallAgent, Plan
from agentctl.project.project import Project
from agentctl.project.provenance import Provenance
from agentctl.runs.conversations import ADDRESS_SEPARATOR, Conversations
from agentctl.runs.lookup import find_run
from agentctl.runs.stored import find_plan

_LISTED_STEPS = 10


class FinishedStep(msgspec.Struct, frozen=True):
    """An agent step that a new run can go on from."""

    address: str
    """`RUN:KEY`, for `CallAgent.continues`."""
    agent: Callee
    definition: AgentSpec | None
    """The agent as it ran. None if the run stores none, or if the journal is not trusted."""
    model: str | None


def find_finished_step(project: Project, reference: str) -> FinishedStep:
    """The step `RUN[:STEP]`. Without a step, it is the run's last agent step that answered."""
    run, _, key = reference.partition(ADDRESS_SEPARATOR)
    steps = _StoredRun(project, run)
    finished = steps.agent_step(key or steps.last_answered())
    assert finished.agent is not None
    key, repair = finished.key, steps.finished.get(finished.key + REPAIR_SUFFIX)
    if repair and repair.outcome.status == "passed":
        key = repair.key
    is_trusted = not Provenance(project.workspace).is_journal_foreign
    definition = steps.definition(finished.agent) if is_trusted else None
    return FinishedStep(steps.address(key), finished.agent, definition, finished.model)


def continued_steps(project: Project, plan: Plan) -> list[Event]:
    """The steps of other runs that a Plan goes on from, as events for `Conversations`."""
    addresses = (node.continues for node in plan.nodes() if isinstance(node, CallAgent))
    return [step for address in addresses if address for step in read_steps(project, address)]


def read_steps(project: Project, address: str) -> list[StepFinished]:
    """One event for each step of a conversation, oldest first, with its address for a key."""
    runs: dict[str, _StoredRun] = {}
    steps: dict[str, StepFinished] = {}
    while address and address not in steps:
        run, _, key = address.partition(ADDRESS_SEPARATOR)
        stored = runs[run] = runs.get(run) or _StoredRun(project, run)
        step = steps[address] = StepFinished(
            address,
            "agent",
            "",
            "",
            Outcome("passed"),
            after=stored.previous(key),
            messages=stored.messages(key),
            secrets_at=(),  # Another run's secrets are never filled in.
        )
        address = step.after
    return list(reversed(steps.values()))


class _StoredRun:
    """The finished steps of one run in the journal."""

    def __init__(self, project: Project, reference: str) -> None:
        self._project = project
        self._record = find_run(project, reference)
        self._conversations = Conversations(keep_all=True)
        self._chosen: list[AgentSpec] = []
        self.finished: dict[str, StepFinished] = {}
        """In the order in which they finished."""
        for event in project.journal.runs.events(self._record):
            self._conversations(event)
            if isinstance(event, AgentChosen):
                self._chosen.append(event.agent)
            elif isinstance(event, StepStarted | StepFinished):
                # A repair belongs to one attempt at its step.
                self.finished.pop(event.key + REPAIR_SUFFIX, None)
            if isinstance(event, StepFinished):
                self.finished.pop(event.key, None)
                self.finished[event.key] = event

    def address(self, key: str) -> str:
        return f"{self._record.id}{ADDRESS_SEPARATOR}{key}"

    def agent_step(self, key: str) -> StepFinished:
        finished = self.finished.get(key)
        if finished and finished.agent:
            return finished
        keys = [step.key for step in self._agent_steps()][-_LISTED_STEPS:]
        raise InvalidInput(
            f"Run {self._record.id} has no finished agent step {key!r}.",
            f"Give one of its agent steps, such as {', '.join(keys)}." if keys else self._hint,
        )

    def last_answered(self) -> str:
        for step in reversed(self._agent_steps()):
            if step.outcome.status == "passed" and not is_child(step.key):
                return step.key
        raise InvalidInput(f"No agent has answered in run {self._record.id}.", self._hint)

    def definition(self, agent: Callee) -> AgentSpec | None:
        plan = find_plan(self._project, self._record)
        agents = [*self._chosen, *(plan.agents if plan else ())]
        return next((a for a in agents if (a.id, a.version) == (agent.id, agent.version)), None)

    def previous(self, key: str) -> str:
        """The address of the step before this one in its conversation, or "" for the first."""
        finished = self.agent_step(key)
        after = finished.after if finished.reused_from else self._conversations.previous(key)
        if not after and key.endswith(REPAIR_SUFFIX):
            after = key.removesuffix(REPAIR_SUFFIX)
        return after if not after or ADDRESS_SEPARATOR in after else self.address(after)

    def messages(self, key: str) -> list[Message]:
        finished = self.agent_step(key)
        if finished.messages or not finished.reused_from:
            return self._conversations.added_by(key)
        # Outside a session, `--reuse` copies only the answer.
        source = _StoredRun(self._project, finished.reused_from)
        for step in source.finished.values() if source._record.number < self._record.number else ():
            if (step.digest, step.outcome) == (finished.digest, finished.outcome):
                return source.messages(step.key)
        raise InvalidInput(
            f"Step {self.address(key)} reused an answer that run {finished.reused_from} "
            "no longer has.",
            self._hint,
        )

    def _agent_steps(self) -> list[StepFinished]:
        return [step for step in self.finished.values() if step.agent and step.purpose == "agent"]

    @property
    def _hint(self) -> str:
        return f"`agentctl logs {self._record.id}` shows its steps."
