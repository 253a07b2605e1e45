"""The client of a run on Temporal: starts or rejoins it, shows it, and passes answers on."""

import asyncio
import signal
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from agentctl.core import events
from agentctl.core.errors import AgentInterrupted
from agentctl.core.events import Asked, Event, Notice, Reply
from agentctl.flow import plan
from agentctl.flow.interpreter import Ending
from agentctl.journal.links import Link
from agentctl.runs.execution import count_usage
from agentctl.runs.person import Inquiry, Person
from agentctl.runs.run import Run
from agentctl.runs.stream import Listener
from agentctl.temporal import jobs, messages
from agentctl.temporal.connection import connect, explained
from agentctl.temporal.messages import Order
from agentctl.temporal.mirror import Handle, News, mirrored, under_way
from agentctl.temporal.recap import recap
from agentctl.temporal.server import Server

_GLANCE_SECONDS = 0.5
_GLANCES_BEFORE_DOUBT = 6
_RECONNECT_SECONDS = 2
STOP_SECONDS = 20
_PASSING = (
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

    def __post_init__(self) -> None:
        self._seen = 0
        self._shown: set[tuple[str, float]] = set()
        self._waiting: dict[str, Asked] = {}
        self._inquiries: dict[str, Inquiry] = {}
        self._answered = set(self.replies)
        self._replayed: list[Event] = []
        self._unheard: set[str] = set()
        self._paused = self._stopping = False
        self._changed = asyncio.Event()

    def detach(self) -> Link:
        """Starts it, or has it go on, and leaves."""
        with explained(self.server):
            return asyncio.run(self._join())

    def to_its_end(self) -> Ending:
        """Until it ends or pauses. Ctrl-C stops it; if this process is ended, it goes on."""
        with explained(self.server):
            ending = asyncio.run(self._follow())
        count_usage(self.run.project, self._tell)
        self.run.waiting = list(self._waiting.values()) if ending.status == "paused" else []
        return ending

    async def _join(self) -> Link:
        run, attended = self.run, self.person is not None
        self._client: Client = await connect(self.server, run.project.env)
        run.store_options()
        link = run.project.journal.links.of(run.record)
        if not (link and link.is_open):
            job = jobs.job_of(run, self.replies, attended=attended)
            link = await jobs.start(self._client, self.server, run, job)
            self._handle: Handle = self._client.get_workflow_handle(link.workflow)
            for event in job.past:
                if isinstance(event, events.StepFinished | events.Decided):
                    self._replayed.append(event)
            return link
        self._handle = self._client.get_workflow_handle(link.workflow)
        options = run.options
        await self._order(
            Order(
                replies=dict(self.replies),
                resume=True,
                limits=options.limits,
                forced_model=options.forced_model,
                yes=options.yes,
                attended=attended,
            )
        )
        return link

    async def _order(self, order: Order) -> None:
        order.id = uuid.uuid4().hex[:8]
        self._unheard.add(order.id)
        try:
            await self._handle.signal(messages.ORDER, order)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # It has just ended; the history says how.
                raise

    async def _follow(self) -> Ending:
        if self.run.record.status != "completed":
            link = await self._join()
            self._joined_at = link.position
            await self._attend(link)
        return (await recap(self.run))[0]

    async def _attend(self, link: Link) -> None:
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
        works = (self._read(link), self._converse(), self._glance())
        tasks = [asyncio.create_task(work) for work in works]
        done, _ = await asyncio.wait([*tasks, leaving], return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if leaving in done:
            run = self.run.record.id
            state = "is told to stop, and no worker has answered" if self._stopping else "goes on"
            hint = f"Come back with `agentctl resume {run}`, or see `agentctl ps`."
            raise AgentInterrupted(f"Run {run} {state} in Temporal.", hint)
        for ended in done:
            ended.result()

    def _stop(self, leaving: "asyncio.Future[None]") -> None:
        if self._stopping:
            leaving.cancel()
            return
        self._stopping, self.person = True, None
        self._cancelling = asyncio.ensure_future(self._handle.cancel())
        self._cancelling.add_done_callback(lambda task: task.cancelled() or task.exception())
        asyncio.get_running_loop().call_later(STOP_SECONDS, leaving.cancel)

    async def _read(self, link: Link) -> None:
        """Returns when the workflow has closed."""
        is_lost = False
        while True:
            try:
                async for news in mirrored(self.run.project, link, self._handle, wait=True):
                    if news.position > self._seen:
                        self._learn(news)
                        is_lost = False
                    if news.closes:
                        return
            except RPCError as error:
                if error.status not in _PASSING:
                    raise
                if not is_lost:
                    self._warn(f"Temporal at {self.server.address} is away. The run is safe.")
                is_lost = True
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _learn(self, news: News) -> None:
        self._seen = news.position
        if news.inquiry:
            self._inquiries[news.inquiry.key] = news.inquiry
        for event in news.events:
            match event:
                case events.RunStarted():
                    self._paused = False
                    self._waiting.clear()
                case events.RunEnded():
                    self._paused = event.status == "paused"
                    self._unheard -= set(news.heard)
                case Asked():
                    self._waiting[event.key] = event
                case events.Answered():
                    self._waiting.pop(event.key, None)
                    self._answered.discard(event.key)
            self._tell(event)
            while self._replayed:
                self._tell(self._replayed.pop(0))
        self._changed.set()

    async def _converse(self) -> None:
        """Returns when the run has paused, and nobody here has an answer for it."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            if self._seen < self._joined_at or self._stopping:
                continue
            while self.person and (inquiry := await self._next_inquiry()):
                if reply := await self.person.ask(inquiry):
                    self._answered.add(inquiry.key)
                    await self._order(Order(replies={inquiry.key: reply}))
                else:
                    self.person = None
            if self._paused and not self._unheard and not self._stopping:
                return

    async def _next_inquiry(self) -> Inquiry | None:
        for key, asked in list(self._waiting.items()):
            if key in self._answered or asked.kind == "budget" or not asked.grantable:
                continue
            if asked.kind in ("checkpoint", "judgement"):
                self._inquiries |= (await recap(self.run))[1].questions
            if key in self._inquiries:
                return self._inquiries[key]
        return None

    async def _glance(self) -> None:
        """Shows the steps in flight, and says so if there is no worker to take them."""
        glances = 0
        while True:
            await asyncio.sleep(_GLANCE_SECONDS)
            with suppress(RPCError):  # `_read` tells of a server that is away.
                seen = self._seen
                description = await self._handle.describe()
                # A step that has reported in the meantime must not seem to start again.
                for event in under_way(description) if seen == self._seen else ():
                    if not isinstance(event, events.StepWaits):
                        self._tell(event)
                if (glances := glances + 1) == _GLANCES_BEFORE_DOUBT:
                    await self._warn_of_idle_queues()

    async def _warn_of_idle_queues(self) -> None:
        steps = (
            n for n in self.run.plan.nodes() if isinstance(n, plan.CallAgent | plan.RunCommand)
        )
        for queue in dict.fromkeys([self.server.queue, *(s.queue for s in steps if s.queue)]):
            request = DescribeTaskQueueRequest(
                namespace=self._client.namespace,
                task_queue=TaskQueue(name=queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
            )
            if not (await self._client.workflow_service.describe_task_queue(request)).pollers:
                start = f"agentctl worker --temporal {self.server.address} --task-queue {queue}"
                self._warn(f"No worker serves the queue {queue!r}. Start one: {start}")

    def _warn(self, text: str) -> None:
        self._tell(Notice(text, warning=True))

    def _tell(self, event: Event) -> None:
        if isinstance(event, events.StepStarted):
            # A heartbeat tells of it first, and the step's report once more.
            if (event.key, event.time) in self._shown:
                return
            self._shown.add((event.key, event.time))
        for listener in self.listeners:
            listener(event)
