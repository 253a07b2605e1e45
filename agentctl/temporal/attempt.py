"""One attempt at a step on a worker, by the same `Courier` as in a local run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from agentctl.core import events
from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.core.events import Event, Reply
from agentctl.core.supervision import Leave
from agentctl.flow.host import AgentCall, Command, Paused
from agentctl.flow.shell import written_out
from agentctl.runs.choices import Choices, requested_for
from agentctl.runs.crew import Crew
from agentctl.runs.delivery import Courier, text_of
from agentctl.runs.desk import Desk
from agentctl.runs.limits import RunLimits
from agentctl.runs.past import Past
from agentctl.runs.person import ONCE, Inquiry, Permission, Query
from agentctl.runs.progress import Progresses
from agentctl.runs.run import is_run_id
from agentctl.runs.secrets import Secrets, placeholder
from agentctl.runs.stream import Stream
from agentctl.runtime.policy import Policy
from agentctl.temporal.messages import SCRATCH, Errand, Report
from agentctl.temporal.workshop import Workshop
from agentctl.tools.rules import Rules


class Attempt:
    def __init__(self, workshop: Workshop, errand: Errand, lost: Sequence[Event]) -> None:
        """`lost` holds the events of attempts whose workers went away."""
        self.report = Report(events=list(lost))
        self._workshop = workshop
        self._errand = errand
        self._lost = lost
        self._project = workshop.project_for(errand.settings)
        self._secrets = _WorkerSecrets(
            workshop.values_to_hide(errand.secrets),
            self._project.env,
            workshop.secret_values(errand.secrets),
        )
        earlier = filter(_holds_on_any_machine, (*errand.earlier, *lost))
        self._past = Past(earlier, self._secrets, Path(SCRATCH, errand.run))
        self._stream = Stream(self._store, self._secrets, [self._watch], self._past.progress)

    async def make(self) -> None:
        """Fills in `report`."""
        request = self._errand.request
        try:
            await self._deliver()
        except AgentctlError as error:
            cause = self._secrets.hide(" ".join(str(error).splitlines()))
            self.report.halt = f"step {request.key} ({request.label}) cannot start: {cause}"
        except Exception as error:
            # Raised, its text would enter the history as it is, and the step would be repeated.
            cause = self._secrets.hide(f"{type(error).__name__}: {error}")
            self.report.halt = f"step {request.key} ({request.label}) broke on its worker: {cause}"

    async def _deliver(self) -> None:
        errand, request, workshop = self._errand, self._errand.request, self._workshop
        outgoing = self._outgoing()
        limits = RunLimits(errand.limits, self._project)
        choices = await self._choices(limits)
        spent = Progresses()
        for event in self._lost:
            spent(event)
        crew = Crew(workshop.surroundings(self._project), limits, spent.spent())
        crew.traffic = workshop.traffic
        desk = _WorkerDesk(workshop, errand, self._stream, self._secrets, self._past, self.report)
        courier = Courier(
            crew=crew,
            choices=choices,
            limits=limits,
            stream=self._stream,
            secrets=self._secrets,
            past=self._past,
            desk=desk,
            outgoing=lambda _: outgoing,
        )
        try:
            await courier.deliver(request, text_of(request), last=errand.last)
            self.report.halt = courier.halt and self._secrets.hide(courier.halt)
        except Paused:
            if need := courier.shortfall:
                self.report.shortfall = need.dollars, need.tokens
        finally:
            await crew.runtime.close()

    def _outgoing(self) -> str:
        """The prompt or script, with what only this machine knows in the place of its stand-ins."""
        errand, request, workshop = self._errand, self._errand.request, self._workshop
        text, values = text_of(request), workshop.secret_values(errand.secrets)
        for name in errand.secrets:
            if name not in values and placeholder(name) in text:
                raise InvalidInput(
                    f"the worker has no value for the secret {name}.",
                    f"Start it with {name} in its environment, and with -p {name}.",
                )
        # A script has each value between single quotes.
        quoted = _within_quotes if isinstance(request, Command) else str
        text = self._secrets.reveal(text, quoted)
        if SCRATCH in text and is_run_id(errand.run):
            (workshop.scratch / errand.run).mkdir(parents=True, exist_ok=True)
            text = text.replace(SCRATCH, quoted(str(workshop.scratch)))
        if isinstance(request, Command):
            self._refuse_unless_granted(text)
        return text

    def _refuse_unless_granted(self, script: str) -> None:
        if not self._workshop.rules.covers(Leave("Bash", written_out(script), "Bash")):
            raise InvalidInput(
                "this worker does not run that command.",
                "Start it with --allow Bash. A client's --allow grants nothing on a worker.",
            )

    async def _choices(self, limits: RunLimits) -> Choices:
        request = self._errand.request
        if isinstance(request, Command):
            return {}
        model = await self._workshop.model_for(self._project, request, self._errand.forced_model)
        policy = Policy(limits.of_run)
        if policy.has_budget and model.delegates:
            raise InvalidInput("claude-code cannot keep to a share of a budget.", "Run it locally.")
        limits.check_budget(policy, [model.ref])
        if isinstance(request, AgentCall):
            return {requested_for(request.agent, request.model): model}
        return {request.model or "": model}

    def _store(self, event: Event) -> None:
        # The workflow puts the question, since it alone knows the whole budget.
        if not isinstance(event, events.Asked):
            self.report.events.append(event)

    def _watch(self, event: Event) -> None:
        if isinstance(event, events.StepText):
            self.report.text = event.text


class _WorkerSecrets(Secrets):
    """Hides all that the worker knows. A placeholder gives back only what the flow is lent."""

    def __init__(
        self, known: Mapping[str, str], env: Mapping[str, str], lent: Mapping[str, str]
    ) -> None:
        super().__init__(known, env)
        self._lent = Secrets(lent, {})

    def reveal(self, text: str, quoted: Callable[[str], str] = str) -> str:
        return self._lent.reveal(text, quoted)


class _WorkerDesk(Desk):
    """Takes a client's yes only for what `--ask` leaves to the client."""

    def __init__(
        self,
        workshop: Workshop,
        errand: Errand,
        stream: Stream,
        secrets: Secrets,
        past: Past,
        report: Report,
    ) -> None:
        super().__init__(
            stream=stream,
            secrets=secrets,
            past=past,
            person=None,
            replies={},
            approves_all=False,
            rules=workshop.rules,
            grant=lambda _: None,
        )
        self._askable = workshop.askable
        self._always = Rules(errand.always)
        self._report = report

    async def ask(self, request: Inquiry) -> Reply:
        hide = self._secrets.hide
        if isinstance(request, Query):
            if reply := self._past.reply(request):
                return reply
            self._report.query = replace(request, question=hide(request.question))
            raise Paused
        assert isinstance(request, Permission)
        may_ask = self._askable.covers(request.leave)
        if may_ask and self._always.covers(request.leave):
            return Reply("approve", ONCE)
        leave = Leave(*map(hide, msgspec.structs.astuple(request.leave)))
        shown = replace(request, leave=leave, grantable=may_ask)
        reply = self._past.reply(shown)
        if reply and (may_ask or reply.action != "approve"):
            return reply
        self._report.permission = shown
        raise Paused


def _holds_on_any_machine(event: Event) -> bool:
    """The traces of a file's change name paths, which are not this worker's to act on."""
    return not (isinstance(event, events.ToolIntended) and event.intent.evidence)


def _within_quotes(text: str) -> str:
    return text.replace("'", "'\"'\"'")
