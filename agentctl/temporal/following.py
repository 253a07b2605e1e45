"""The client of a run on Temporal: starts or rejoins it, shows it, and passes answers on."""

import asyncio
import signal
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from agentctl.core.errors import AgentInterrupted
from agentctl.core.events import Asked, Notice, Reply
from agentctl.flow.interpreter import Ending
from agentctl.journal.links import Link
from agentctl.runs.execution import count_usage
from agentctl.runs.options import Options
from agentctl.runs.person import Inquiry, Person
from agentctl.runs.run import Run
from agentctl.runs.stream import Listener
from agentctl.temporal import jobs, messages, pending, stopping
from agentctl.temporal.audience import Audience
from agentctl.temporal.connection import connect, explained
from agentctl.temporal.messages import Order
from agentctl.temporal.mirror import Handle, Mirror, News
from agentctl.temporal.questions import Questions
from agentctl.temporal.recap import recap
from agentctl.temporal.server import Server

_GLANCE_SECONDS = 0.5
_GLANCES_BETWEEN_WARNINGS = 4
_RECONNECT_SECONDS = 2
# After the server was away, workers take this long to poll it again.
_RETURN_SECONDS = 15
_OVERTAKEN = "The run was answered elsewhere and has completed. No choice here changes it."
_TRANSIENT = (
    *(RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED),
    *(RPCStatusCode.UNKNOWN, RPCStatusCode.INTERNAL, RPCStatusCode.RESOURCE_EXHAUSTED),
)


@dataclass
class Following:
    run: Run
    server: Server
    listeners: Sequence[Listener] = ()
    person: Person | None = None
    replies: Mapping[str, Reply] = field(default_factory=dict)
    changes: Options = field(default_factory=Options)
    """The flags of a resume. A workflow that is open has the rest, or newer ones."""
    hide: Callable[[str], str] = str
    """Takes the secrets out of what a person has typed."""

    def __post_init__(self) -> None:
        self._audience = Audience(self.listeners)
        self._questions = Questions(self.replies)
        self._is_away = False
        self._stopping: asyncio.Task[None] | None = None
        self._no_warnings_until = 0.0
        self._changed = asyncio.Event()
        self._dialogue = asyncio.Lock()

    def detach(self) -> tuple[Link, list[str]]:
        """Starts it, or has it go on, and leaves. Also gives warnings."""

        async def leave() -> tuple[Link, list[str]]:
            link = await self._join()
            queues = {self.server.queue}
            return link, await pending.missing_workers(self._client, self.server, queues)

        with explained(self.server):
            return asyncio.run(leave())

    def to_its_end(self) -> Ending:
        """Until it ends or pauses. Ctrl-C stops it; if this process is ended, it goes on."""
        with explained(self.server):
            ending = asyncio.run(self._follow())
        count_usage(self.run.project, self._audience.show)
        waiting = self._questions.waiting
        self.run.waiting = list(waiting.values()) if ending.status == "paused" else []
        return ending

    async def _join(self) -> Link:
        run, attended = self.run, self.person is not None
        self._client: Client = await connect(self.server, run.project.env)
        run.store_options()
        waiting = run.past(jobs.NO_SECRETS).waiting if self.replies else {}
        replies = {
            key: self._without_secrets(waiting[key], reply) for key, reply in self.replies.items()
        }
        link, is_new = run.project.journal.links.of(run.record), False
        if link and link.is_open and run.record.status in ("failed", "interrupted"):
            # It has said its last word, and is about to close.
            handle = self._client.get_workflow_handle(link.workflow)
            await Mirror(run.project, link, handle).read_to_the_end()
            link = None
        if not (link and link.is_open):
            job = jobs.job_of(run, replies, attended=attended)
            link, is_new = await jobs.start(self._client, self.server, run, job)
        self._handle: Handle = self._client.get_workflow_handle(link.workflow)
        self._joined_at = link.position
        if not is_new:
            await self._order(
                Order(
                    replies=replies,
                    resume=True,
                    limits=self.changes.limits,
                    settings=jobs.settings_for(run.project),
                    forced_model=self.changes.forced_model,
                    yes=self.changes.yes,
                    attended=attended,
                )
            )
        return link

    def _without_secrets(self, asked: Asked, reply: Reply) -> Reply:
        if reply.text is None or asked.options or asked.kind == "permission":
            return reply
        return Reply(reply.action, self.hide(reply.text), reply.variable, reply.step)

    async def _order(self, order: Order) -> None:
        order.id = uuid.uuid4().hex[:8]
        self._questions.note_sent(order)
        with stopping.unless_closed():
            await self._handle.signal(messages.ORDER, order)

    async def _follow(self) -> Ending:
        link = None if self.run.record.status == "completed" else await self._join()
        self._audience.begin(self.run)
        if link:
            self._mirror = Mirror(self.run.project, link, self._handle)
            await self._attend()
        return (await recap(self.run))[0]

    async def _attend(self) -> None:
        loop = asyncio.get_running_loop()
        leaving: asyncio.Future[None] = loop.create_future()
        on_signal: dict[int, Callable[[], object]] = {
            signal.SIGINT: lambda: self._stop(leaving),
            signal.SIGTERM: leaving.cancel,
            signal.SIGHUP: leaving.cancel,
        }
        for number, handler in on_signal.items():
            if signal.getsignal(number) is not signal.SIG_IGN:
                loop.add_signal_handler(number, handler)
        works = (self._read(), self._converse(), self._glance())
        tasks = [asyncio.create_task(work) for work in works]
        done, _ = await asyncio.wait([*tasks, leaving], return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if leaving in done:
            run = self.run.record.id
            if self._stopping:
                hint = f"See `agentctl ps`, and make sure with `agentctl stop {run}`."
                raise AgentInterrupted(f"Temporal has not confirmed that run {run} stopped.", hint)
            hint = f"Come back with `agentctl resume {run}`, or see `agentctl ps`."
            raise AgentInterrupted(f"Run {run} goes on in Temporal.", hint)
        for ended in done:
            ended.result()

    def _stop(self, leaving: "asyncio.Future[None]") -> None:
        if self._stopping:
            leaving.cancel()
            return
        self.person = None
        self._stopping = asyncio.create_task(stopping.stop(self._handle))
        self._stopping.add_done_callback(
            lambda task: task.cancelled() or (task.exception() and leaving.cancel())
        )
        asyncio.get_running_loop().call_later(stopping.STOP_SECONDS, leaving.cancel)

    async def _read(self) -> None:
        """Returns when the workflow has closed."""
        while not self._mirror.is_closed:
            try:
                self._learn(await self._mirror.next())
                self._is_away = False
            except RPCError as error:
                await self._outlast(error)
        status = self.run.project.journal.runs.starting_with(self.run.record.id)[0].status
        if self._dialogue.locked() and status == "completed" and not self._stopping:
            # It reads the keyboard, which the promotion dialogue needs next.
            self._audience.show(Notice(f"\n{_OVERTAKEN}"))
            await self._dialogue.acquire()

    async def _outlast(self, error: RPCError) -> None:
        if error.status not in _TRANSIENT:
            raise error
        self._no_warnings_until = time.monotonic() + _RETURN_SECONDS
        if not (self._is_away or self._dialogue.locked()):
            text = f"Temporal at {self.server.address} is away. Waiting for it."
            self._audience.show(Notice(text, warning=True))
            self._is_away = True
        await asyncio.sleep(_RECONNECT_SECONDS)

    def _learn(self, news: News) -> None:
        is_new = news.position > self._joined_at
        self._questions.learn(news, is_new=is_new)
        if is_new and news.events:
            for event in news.events:
                self._audience.show(event)
            self._changed.set()

    async def _converse(self) -> None:
        """Returns when the run has paused, and nobody here has an answer for it."""
        await self._mirror_has_caught_up()
        while True:
            self._changed.clear()
            while self.person and (found := await self._next_inquiry()):
                asked, inquiry = found
                async with self._dialogue:
                    reply = await self.person.ask(inquiry)
                if reply:
                    await self._deliver(
                        Order(replies={asked.key: self._without_secrets(asked, reply)})
                    )
                else:
                    self.person = None
            if self._questions.stays_paused and not self._stopping:
                return
            await self._changed.wait()

    async def _mirror_has_caught_up(self) -> None:
        while self._mirror.position < self._joined_at:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def _deliver(self, order: Order) -> None:
        """What a person has typed is not lost to a server that is away."""
        while True:
            try:
                return await self._order(order)
            except RPCError as error:
                await self._outlast(error)

    async def _next_inquiry(self) -> tuple[Asked, Inquiry] | None:
        questions = self._questions
        for asked in questions.for_a_person():
            if asked.kind in ("checkpoint", "judgement"):
                questions.inquiries |= (await recap(self.run))[1].questions
            if asked.key in questions.inquiries and asked.key in questions.waiting:
                return asked, questions.inquiries[asked.key]
        return None

    def _may_warn_of_workers(self) -> bool:
        is_busy = self._stopping or self._dialogue.locked()
        return not is_busy and time.monotonic() > self._no_warnings_until

    async def _glance(self) -> None:
        """Shows the steps in flight, and says so if there is no worker to take them."""
        glances = 0
        while True:
            await asyncio.sleep(_GLANCE_SECONDS)
            with suppress(RPCError):  # `_read` tells of a server that is away.
                description = await self._handle.describe()
                for event in pending.under_way(description):
                    self._audience.show(event)
                glances += 1
                if glances % _GLANCES_BETWEEN_WARNINGS == 0 and self._may_warn_of_workers():
                    queues = pending.awaited_queues(description, self._mirror)
                    missing = await pending.missing_workers(self._client, self.server, queues)
                    for text in filter(None, (*missing, self._mirror.fault)):
                        self._audience.warn_once(text)
