"""Actors: one instance for each employee, made by their first message. Needs no model.

python examples/help_desk.py
"""

import asyncio
from dataclasses import dataclass

from agentctl import (
    AgentId,
    DefaultTopicId,
    MessageContext,
    RoutedAgent,
    SingleThreadedAgentRuntime,
    default_subscription,
    message_handler,
)


@dataclass
class Request:
    days: int


@dataclass
class Booked:
    employee: str
    days: int


class Leave(RoutedAgent):
    def __init__(self) -> None:
        super().__init__("Keeps one employee's days of leave")
        self.left = 25

    @message_handler(match=lambda request, ctx: request.days > 15)
    async def on_long_request(self, message: Request, ctx: MessageContext) -> str:
        return f"{self.id.key}: {message.days} days in a row need a manager's word"

    @message_handler
    async def on_request(self, message: Request, ctx: MessageContext) -> str:
        if message.days > self.left:
            return f"{self.id.key}: only {self.left} days are left"
        self.left -= message.days
        await self.publish_message(Booked(self.id.key, message.days), DefaultTopicId(source="hr"))
        return f"{self.id.key}: booked, {self.left} days left"


@default_subscription
class Calendar(RoutedAgent):
    def __init__(self) -> None:
        super().__init__("Hears of every booking")
        self.days = 0

    @message_handler
    async def on_booked(self, message: Booked, ctx: MessageContext) -> None:
        self.days += message.days


async def main() -> None:
    runtime = SingleThreadedAgentRuntime()
    await Leave.register(runtime, "leave", Leave)
    await Calendar.register(runtime, "calendar", Calendar)
    runtime.start()
    for employee, days in ("emp-1", 15), ("emp-2", 20), ("emp-1", 12), ("emp-2", 3):
        print(await runtime.send_message(Request(days), AgentId("leave", employee)))
    await runtime.stop_when_idle()
    print(f"{runtime.get_agent('calendar', 'hr').days} days booked in all")
    await runtime.close()


if __name__ == "__main__":
    asyncio.run(main())
