"""A2A tasks: each is one call of a served agent, and is remembered for a while."""

import asyncio
from collections import OrderedDict
from typing import Any

from a2a.helpers import new_task
from a2a.server.agent_execution import AgentExecutor, RequestContext, SimpleRequestContextBuilder
from a2a.server.context import ServerCallContext
from a2a.server.events import EventQueue
from a2a.server.tasks import InMemoryTaskStore, TaskStore, TaskUpdater
from a2a.types import Part, SendMessageRequest, Task, TaskState
from a2a.utils.constants import TERMINAL_TASK_STATES
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError

from agentctl.core.limits import MB
from agentctl.core.model import Usage
from agentctl.models.remote import notes
from agentctl.runtime.handling import Done
from agentctl.serving.answering import Answerer, Log
from agentctl.serving.roster import Served

OPEN_TASKS = 256
KEPT_TASKS = 1000
KEPT_BYTES = 64 * MB

_STOPPING = "The server is stopping."
_OUTAGE = notes.written(None, outage=True)


class Board:
    """The tasks of all of a server's agents, so that their limits are the server's."""

    def __init__(self) -> None:
        self.open: set[asyncio.Task[Done]] = set()
        self.is_stopping = False
        self._ended: OrderedDict[str, tuple[TaskStore, int]] = OrderedDict()
        self._bytes = 0

    async def keep(self, task: Task, store: TaskStore) -> None:
        """Makes room for a task that has ended, by dropping those that ended first."""
        self._bytes += task.ByteSize() - self._ended.get(task.id, (store, 0))[1]
        self._ended[task.id] = (store, task.ByteSize())
        while len(self._ended) > (1 if self._bytes > KEPT_BYTES else KEPT_TASKS):
            oldest, (holder, size) = self._ended.popitem(last=False)
            self._bytes -= size
            await holder.delete(oldest, ServerCallContext())

    async def stop(self) -> None:
        self.is_stopping = True
        for call in self.open:
            call.cancel()
        await asyncio.gather(*self.open, return_exceptions=True)


class BoundedStore(InMemoryTaskStore):
    def __init__(self, board: Board) -> None:
        super().__init__(owner_resolver=lambda _: "")
        self._board = board

    async def save(self, task: Task, context: ServerCallContext) -> None:
        await super().save(task, context)
        if task.status.state in TERMINAL_TASK_STATES:
            await self._board.keep(task, self)


class TextOnly(SimpleRequestContextBuilder):
    """Turns away, before there is a task, a message that is no prompt."""

    async def build(
        self,
        context: ServerCallContext,
        params: SendMessageRequest | None = None,
        task_id: str | None = None,
        context_id: str | None = None,
        task: Task | None = None,
    ) -> RequestContext:
        parts = params.message.parts if params else ()
        if task_id:
            raise InvalidParamsError("A task takes one message. Send this one without a taskId.")
        if not all(part.HasField("text") for part in parts):
            raise ContentTypeNotSupportedError("This agent takes only text parts.")
        if not any(part.text.strip() for part in parts):
            raise InvalidParamsError("The message has no text.")
        return await super().build(context, params, task_id, context_id, task)


class Executor(AgentExecutor):
    def __init__(self, agent: Served, answerer: Answerer, board: Board, log: Log) -> None:
        self._agent = agent
        self._answerer = answerer
        self._board = board
        self._log = log

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task, board = _updater(context, event_queue), self._board
        history = [context.message] if context.message else []
        await event_queue.enqueue_event(
            new_task(task.task_id, task.context_id, TaskState.TASK_STATE_SUBMITTED, history=history)
        )
        if board.is_stopping or len(board.open) >= OPEN_TASKS:
            reason = _STOPPING if board.is_stopping else "The server is busy. Try again later."
            self._log(f"{self._agent.name}: rejected: {reason}")
            await task.reject(task.new_agent_message([Part(text=reason)]))
            return
        call = asyncio.create_task(
            self._answerer.answer(self._agent, context.get_user_input(), task.start_work)
        )
        board.open.add(call)
        call.add_done_callback(board.open.discard)
        try:
            done = await call
        except asyncio.CancelledError:
            if not board.is_stopping:
                raise
            await _fail(task, _STOPPING, _OUTAGE)
        except Exception as error:
            self._log(f"{self._agent.name}: {self._answerer.hide(repr(error))}")
            await _fail(task, "The server met an error of its own; its log has the cause.", _OUTAGE)
        else:
            await _finish(task, done)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """The SDK then cancels `execute`, and with it the call."""
        self._log(f"{self._agent.name}: cancelled by its caller")
        await _updater(context, event_queue).cancel()


def _updater(context: RequestContext, queue: EventQueue) -> TaskUpdater:
    return TaskUpdater(queue, context.task_id or "", context.context_id or "")


async def _finish(task: TaskUpdater, done: Done) -> None:
    # The timeout was the server's, so it says nothing of the agent's work either.
    metadata = notes.written(done.usage or Usage(), outage=done.halts or done.timed_out)
    if done.outcome.status == "passed":
        await task.add_artifact([Part(text=done.outcome.output)], name="answer", last_chunk=True)
        await task.update_status(TaskState.TASK_STATE_COMPLETED, metadata=metadata)
    else:
        await _fail(task, done.outcome.error or "The call failed.", metadata)


async def _fail(task: TaskUpdater, reason: str, metadata: dict[str, Any]) -> None:
    message = task.new_agent_message([Part(text=reason)])
    await task.update_status(TaskState.TASK_STATE_FAILED, message, metadata=metadata)
