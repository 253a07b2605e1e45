"""The one engine: a flow's step, an `Agent` call and an actor's message are all deliveries here.

A type is a factory. An instance is made by its first message, and handles one at a time, each in a
task of its own, so that interrupting a handler leaves its sender running.
"""

import asyncio
import itertools
import os
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from agentctl.core.errors import Deadlock, MailboxFull, RuntimeStopped
from agentctl.runtime.context import CancellationToken, MessageContext
from agentctl.runtime.deadlocks import admit, break_cycles
from agentctl.runtime.handling import handle
from agentctl.runtime.ids import AgentId, AgentType, TopicId, checked_type
from agentctl.runtime.instances import Instances
from agentctl.runtime.mailbox import (
    Delivery,
    Kind,
    Mailbox,
    current_delivery,
    interruption,
)
from agentctl.runtime.member import Member
from agentctl.runtime.workflow import logger, opened_workflow

MAILBOX_SIZE = 10_000

_SHUTDOWN_SECONDS = 0.1
_PROCESS = os.urandom(6).hex()
_numbers = itertools.count(1)


class Runtime:
    def __init__(
        self, *, mailbox_size: int = MAILBOX_SIZE, max_idle_agents: int | None = None
    ) -> None:
        if mailbox_size < 1:
            raise ValueError(f"mailbox_size must be at least 1; got {mailbox_size}")
        self._instances = Instances(self, max_idle_agents)
        self._mailbox_size = mailbox_size
        self._running = False
        self._closed = False
        self._active: dict[Delivery, asyncio.Task[None]] = {}
        self._backlog: dict[Mailbox, None] = {}
        """The mailboxes that have a queue."""
        self._idlers: list[asyncio.Future[None]] = []

    def register_agent_type(self, name: str, factory: Callable[[], Any | Awaitable[Any]]) -> None:
        self._check_new_type(name)
        self._instances.kinds[name] = Kind(factory, Member(name))

    def register_kind(self, name: str, kind: Kind) -> None:
        self._check_new_type(name)
        self._instances.kinds[name] = kind

    def _check_new_type(self, name: str) -> None:
        if checked_type(name) in self._instances.kinds:
            raise ValueError(f"The agent type {name!r} already exists.")

    def forget(self, agent: AgentId, *, with_its_type: bool = False) -> None:
        """Drop an instance that has done its one job."""
        self._instances.boxes.pop(agent, None)
        if with_its_type:
            del self._instances.kinds[agent.type]

    def get_agent(self, name: str | AgentType, key: str | None = None) -> Any:
        """That key's instance, or a new one when no key is given."""
        name = checked_type(name)
        return self._instances.get(name, self._kind(name), key)

    def _kind(self, name: str) -> Kind:
        return self._instances.kinds.get(name) or self._unknown_kind(name)

    def _unknown_kind(self, name: str) -> Kind:
        raise LookupError(f"There is no agent type {name!r}.")

    async def send_message(
        self,
        message: Any,
        recipient: AgentId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> Any:
        """The handler's answer. If the sender is cancelled, the handler still runs to its end."""
        context = new_context(sender, None, cancellation_token, message_id)
        delivery = self._delivery(message, recipient, context)
        reply = self._expect(delivery)
        if cancellation_token is not None:
            cancellation_token.link_future(reply)
        try:
            return await reply
        finally:
            delivery.detach()

    async def call(self, message: Any, recipient: AgentId) -> Any:
        """Like `send_message`, but cancelling it stops the handler, and waits until it has."""
        delivery = self._delivery(message, recipient, new_context(None, None, None, None))
        try:
            return await self._expect(delivery)
        except asyncio.CancelledError:
            delivery.interrupt_now()
            if task := self._active.get(delivery):
                await asyncio.wait([task])
            raise
        finally:
            delivery.detach()

    async def post(self, message: Any, recipient: AgentId, context: MessageContext) -> None:
        """Leave a message, and wait only if the mailbox is full."""
        delivery = self._delivery(message, recipient, context)
        box = delivery.box
        if box.queue is None or len(box.queue) < self._mailbox_size:
            self._submit(delivery)
            return
        if not self._running:
            raise MailboxFull(
                f"The mailbox of {box.id} holds {self._mailbox_size:,} messages, and the runtime "
                "is not running.",
                "Call start() first, or raise mailbox_size.",
            )
        delivery.reply = delivery.loop.create_future()
        delivery.attach()
        try:
            self._track(delivery)
            self._enqueue(delivery)
            await delivery.reply
        finally:
            delivery.reply = None
            delivery.detach()

    def start(self) -> None:
        if self._running:
            raise RuntimeError("The runtime is already started.")
        self._running, self._closed = True, False
        for kind in self._instances.kinds.values():
            kind.member.workflow.members[kind.member.agent_id] = kind.member
        for box in list(self._backlog):
            if box.holder is None:
                self._release(box)

    async def stop(self) -> None:
        """Handlers under way go on. Messages that wait are dropped, and their senders told."""
        self._running = False
        for box in list(self._backlog):
            queue = box.queue or deque()
            box.queue = deque(waiting for waiting in queue if waiting.parent) or None
            for delivery in (waiting for waiting in queue if not waiting.parent):
                delivery.fail(
                    RuntimeStopped(f"The runtime stopped before {box.id} got the message.")
                )
                self._untrack(delivery)
            if box.queue is None:
                del self._backlog[box]
                if box.holder is None:
                    self._instances.rest(box)

    async def stop_when_idle(self) -> None:
        if self._own_handler():
            raise RuntimeError("A handler cannot wait for its runtime to be idle; use stop().")
        await asyncio.sleep(0)  # Sends that are already scheduled come first.
        if self._running:
            await self._idle()
            await self.stop()

    async def close(self) -> None:
        """Stop, interrupt the handlers under way, and close every instance."""
        if self._own_handler():
            raise RuntimeError("A handler cannot close its own runtime; use stop().")
        self._closed = True
        await self.stop()
        for delivery in list(self._active):
            delivery.interrupt_now()
        await self._idle()
        await self._instances.close()
        for kind in self._instances.kinds.values():
            kind.member.leave()

    def _own_handler(self) -> bool:
        delivery = current_delivery.get()
        return delivery is not None and self._active.get(delivery) is asyncio.current_task()

    async def _idle(self) -> None:
        while self._active:
            self._idlers.append(asyncio.get_running_loop().create_future())
            await self._idlers[-1]

    def _delivery(self, message: Any, recipient: AgentId, context: MessageContext) -> Delivery:
        if self._closed:
            raise RuntimeStopped("The runtime is closed.", "Make a new one, or start() it again.")
        box = self._instances.boxes.get(recipient)
        if box is None:
            box = self._instances.box_for(recipient, self._kind(recipient.type))
        return Delivery(message, context, box)

    def _expect(self, delivery: Delivery) -> "asyncio.Future[Any]":
        reply = delivery.reply = delivery.loop.create_future()
        delivery.attach()
        self._submit(delivery)
        return reply

    def _submit(self, delivery: Delivery) -> None:
        box, in_chain = delivery.box, delivery.parent is not None
        self._track(delivery)
        if box.holder is None and box.queue is None and (self._running or in_chain):
            self._launch(delivery)
        elif host := next((link for link in delivery.chain() if link.box is box), None):
            self._come_back(delivery, host)
        else:
            self._enqueue(delivery)
            if box.holder is None and in_chain:
                self._release(box)

    def _come_back(self, delivery: Delivery, host: Delivery) -> None:
        """Let a send into an instance whose handler, the host, waits for it."""
        box = delivery.box
        if box.actor is None:
            delivery.fail(Deadlock(f"The factory of {box.id} sends to what it is making."))
            self._untrack(delivery)
        elif box.holder is host:
            self._launch(delivery, below=host)
        else:
            delivery.host, delivery.is_queued = host, True
            host.guests = host.guests or deque()
            host.guests.append(delivery)
            break_cycles(delivery)

    def _enqueue(self, delivery: Delivery) -> None:
        box = delivery.box
        if box.queue is None:
            box.queue = deque()
            self._backlog[box] = None
            if self._instances.pages:
                self._instances.pages.note_busy(box)
        delivery.is_queued = True
        box.queue.append(delivery)
        break_cycles(delivery)

    def _launch(self, delivery: Delivery, below: Delivery | None = None) -> None:
        delivery.box.holder, delivery.below, delivery.host = delivery, below, None
        if self._instances.pages:
            self._instances.pages.note_busy(delivery.box)
        self._active[delivery] = delivery.loop.create_task(
            self._run(delivery), context=delivery.variables
        )

    async def _run(self, delivery: Delivery) -> None:
        # The task has the context now, and will put this delivery in it: no cycle, no garbage.
        box, delivery.variables = delivery.box, None
        current_delivery.set(delivery)
        opened_workflow.set(delivery.workflow)
        try:
            await self._answer(delivery)
            task = delivery.task
            delivery.end()
            self._untrack(delivery)
            if task and task.cancelling() and not delivery.interrupted:
                # Someone else cancelled it: most likely the loop, which is shutting down.
                delivery.loop.call_later(_SHUTDOWN_SECONDS, self._hand_on, box)
            else:
                self._hand_on(box)
            if (pages := self._instances.pages) and pages.is_over:
                await self._instances.page_out(self._release)
        finally:
            del self._active[delivery]
            while self._idlers and not self._active:
                if not (idler := self._idlers.pop()).done():
                    idler.set_result(None)

    async def _answer(self, delivery: Delivery) -> None:
        box, reply = delivery.box, delivery.reply if delivery.context.is_rpc else None
        try:
            if delivery.interrupted:
                raise asyncio.CancelledError
            delivery.task = self._active[delivery]
            actor = box.actor if box.actor is not None else await self._instances.make(box)
            result = await handle(delivery, actor)
        except asyncio.CancelledError:
            if delivery.interrupted:
                delivery.fail(interruption(box.id))
            elif reply:
                reply.cancel()
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            if reply is None or not delivery.fail(error):
                self._unheard(box.id, error)
        else:
            if reply and not reply.done():
                reply.set_result(result)

    def _unheard(self, agent: AgentId, error: BaseException) -> None:
        logger.error("%s failed on a message whose sender does not wait", agent, exc_info=error)

    def _hand_on(self, box: Mailbox) -> None:
        """To a send that came back, else to the handler below, else to the queue."""
        holder = box.holder
        while isinstance(holder, Delivery):
            box.holder = holder
            while holder.guests:
                guest = holder.guests.popleft()
                guest.is_queued = False
                if not guest.interrupted:
                    self._launch(guest, below=holder)
                    return
                self._untrack(guest)
            if not holder.has_ended:
                return
            holder = holder.below
            if holder is None:
                self._release(box)

    def _release(self, box: Mailbox) -> None:
        """Hand the instance to its next message, if the runtime may deliver one."""
        box.holder = None
        while box.queue and box.holder is None and self._may_deliver(box.queue):
            delivery = box.queue.popleft()
            delivery.is_queued = False
            if len(box.queue) >= self._mailbox_size:
                admit(box.queue[self._mailbox_size - 1])
            if delivery.interrupted:
                self._untrack(delivery)
            else:
                self._launch(delivery)
        if box.queue is not None and not box.queue:
            box.queue = None
            del self._backlog[box]
        if box.holder is None and box.queue is None:
            self._instances.rest(box)

    def _may_deliver(self, queue: deque[Delivery]) -> bool:
        # A handler that outlives `stop` must still get its answers.
        return self._running or any(waiting.parent for waiting in queue)

    def _track(self, delivery: Delivery) -> None:
        delivery.workflow.in_flight[delivery] = None
        delivery.box.kind.member.workflow.in_flight[delivery] = None

    def _untrack(self, delivery: Delivery) -> None:
        delivery.workflow.in_flight.pop(delivery, None)
        delivery.box.kind.member.workflow.in_flight.pop(delivery, None)
        delivery.detach()


def new_context(
    sender: AgentId | None,
    topic: TopicId | None,
    token: CancellationToken | None,
    message_id: str | None,
) -> MessageContext:
    message_id = message_id or f"{_PROCESS}-{next(_numbers)}"
    return MessageContext(sender, topic, topic is None, token or CancellationToken(), message_id)
