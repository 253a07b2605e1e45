"""Actor programs that take the library as an argument, so that only the import differs."""

import asyncio
from dataclasses import dataclass


@dataclass
class Text:
    content: str
    source: str = ""


@dataclass
class Image:
    url: str


@dataclass
class Other:
    pass


async def routing(lib):
    class Router(lib.RoutedAgent):
        def __init__(self):
            super().__init__("Routes")

        @lib.message_handler(match=lambda message, ctx: message.source.startswith("Manager"))
        async def b_manager(self, message: Text, ctx: lib.MessageContext) -> str:
            return "manager"

        @lib.message_handler
        async def c_rest(self, message: Text | Image, ctx: lib.MessageContext) -> str:
            return f"{self.id} {self.type} {ctx.sender} {ctx.is_rpc} {self.metadata['description']}"

        @lib.message_handler(match=lambda message, ctx: message.source == "Manager-1")
        async def a_first(self, message: Text, ctx: lib.MessageContext) -> str:
            return "first"

    runtime = lib.SingleThreadedAgentRuntime()
    await Router.register(runtime, "router", lambda: Router())
    runtime.start()
    messages = (Text("", "Manager-1"), Text("", "Manager-2"), Text(""), Image("x"), Other())
    replies = [await runtime.send_message(m, lib.AgentId("router", "k")) for m in messages]
    await runtime.stop_when_idle()
    await runtime.close()
    return replies


async def instances_and_state(lib):
    log = []

    class Counter(lib.RoutedAgent):
        def __init__(self):
            super().__init__("Counts")
            self.count = 0
            log.append(f"made {self.id.key}")

        @lib.message_handler
        async def on_text(self, message: Text, ctx: lib.MessageContext) -> int:
            if message.content == "fail":
                raise KeyError("no")
            self.count += 1
            return self.count

        async def save_state(self):
            return {"count": self.count}

        async def load_state(self, state):
            self.count = state["count"]

        async def close(self):
            log.append(f"closed {self.id.key}")

    async def factory():
        return Counter()

    runtime = lib.SingleThreadedAgentRuntime()
    log.append((await Counter.register(runtime, "counter", factory)).type)
    try:
        await Counter.register(runtime, "counter", factory)
    except ValueError:
        log.append("taken")
    runtime.start()
    for key, content in ("a", "x"), ("b", "x"), ("a", "fail"), ("a", "x"):
        try:
            log.append(await runtime.send_message(Text(content), lib.AgentId("counter", key)))
        except KeyError as error:
            log.append(repr(error))
    await runtime.stop()
    log.append(state := dict(await runtime.save_state()))
    await runtime.close()
    second = lib.SingleThreadedAgentRuntime()
    await Counter.register(second, "counter", factory)
    await second.load_state(state)
    log.append(
        (await second.try_get_underlying_agent_instance(lib.AgentId("counter", "a"), Counter)).count
    )
    return log


async def a_chain_that_comes_back(lib):
    class Bouncer(lib.RoutedAgent):
        def __init__(self):
            super().__init__("Bounces")

        @lib.message_handler
        async def on_text(self, message: Text, ctx: lib.MessageContext) -> str:
            if not message.content:
                return f"end, from {ctx.sender}"
            other = lib.AgentId(self.type, message.content[0])
            return f"{self.id.key} {await self.send_message(Text(message.content[1:]), other)}"

    runtime = lib.SingleThreadedAgentRuntime()
    await Bouncer.register(runtime, "bouncer", lambda: Bouncer())
    runtime.start()
    reply = await runtime.send_message(Text("baabca"), lib.AgentId("bouncer", "a"))
    await runtime.stop_when_idle()
    return reply


async def topics(lib):
    heard = []

    class Listener(lib.RoutedAgent):
        def __init__(self):
            super().__init__("Listens")

        @lib.event
        async def on_text(self, message: Text, ctx: lib.MessageContext) -> None:
            heard.append(f"{self.id} {message.content} {ctx.topic_id} {ctx.sender}")
            if message.content == "relay":
                await self.publish_message(Text("relayed"), lib.DefaultTopicId())
            if message.content == "fail":
                raise ValueError("only logged")

    @lib.default_subscription
    class Everywhere(Listener):
        pass

    @lib.default_subscription()
    @lib.type_subscription(topic_type="news")
    class Newsman(Listener):
        pass

    runtime = lib.SingleThreadedAgentRuntime()
    await Everywhere.register(runtime, "everywhere", lambda: Everywhere())
    await Newsman.register(runtime, "newsman", lambda: Newsman())
    await Listener.register(runtime, "late", lambda: Listener())
    subscription = lib.TypeSubscription(topic_type="news", agent_type="late")
    await runtime.add_subscription(subscription)
    await runtime.publish_message(Text("before start"), lib.DefaultTopicId())
    runtime.start()
    await runtime.publish_message(Text("relay"), lib.TopicId("news", "desk"))
    await runtime.publish_message(Text("direct"), lib.TopicId("late:x", "own"))
    await runtime.publish_message(Text("fail"), lib.TopicId("late:x", "own"))
    await runtime.publish_message(Text("nobody"), lib.TopicId("void", "desk"))
    await runtime.stop_when_idle()
    await runtime.remove_subscription(subscription.id)
    runtime.start()
    await runtime.publish_message(Text("again"), lib.TopicId("news", "desk"))
    await runtime.stop_when_idle()
    return sorted(heard)


async def cancellation(lib):
    log, started = [], asyncio.Event()

    class Slow(lib.RoutedAgent):
        def __init__(self):
            super().__init__("Sleeps")

        @lib.rpc
        async def on_text(self, message: Text, ctx: lib.MessageContext) -> None:
            started.set()
            try:
                await ctx.cancellation_token.link_future(asyncio.ensure_future(asyncio.sleep(100)))
            except asyncio.CancelledError:
                log.append(f"handler saw {ctx.cancellation_token.is_cancelled()}")

    runtime = lib.SingleThreadedAgentRuntime()
    await Slow.register(runtime, "slow", lambda: Slow())
    runtime.start()
    token = lib.CancellationToken()
    send = runtime.send_message(Text(""), lib.AgentId("slow", "k"), cancellation_token=token)
    task = asyncio.create_task(send)
    await started.wait()
    token.cancel()
    await asyncio.wait([task])
    await runtime.stop_when_idle()
    return task.cancelled(), log


async def a_sender_that_gives_up(lib):
    log, release = [], asyncio.Event()

    class Steady(lib.BaseAgent):
        def __init__(self):
            super().__init__("Goes on")

        async def on_message_impl(self, message, ctx):
            await release.wait()
            log.append("finished")

    runtime = lib.SingleThreadedAgentRuntime()
    await Steady.register(runtime, "steady", lambda: Steady())
    runtime.start()
    try:
        await asyncio.wait_for(runtime.send_message(Text(""), lib.AgentId("steady", "k")), 0.05)
    except TimeoutError:
        log.append("gave up")
    release.set()
    await runtime.stop_when_idle()
    return log


async def ids(lib):
    agent = lib.AgentId.from_str("a.b/c/d")
    found = [str(agent), repr(agent), agent == lib.AgentId("a.b", "c/d"), str(lib.DefaultTopicId())]
    try:
        lib.AgentId("two words", "k")
    except ValueError:
        found.append("refused")
    return found


PROGRAMS = (
    routing,
    instances_and_state,
    a_chain_that_comes_back,
    topics,
    cancellation,
    a_sender_that_gives_up,
    ids,
)
