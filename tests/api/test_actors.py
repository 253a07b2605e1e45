import asyncio
import gc
import random

import autogen_core
import pytest

import agentctl
from agentctl import (
    AgentId,
    BaseAgent,
    Deadlock,
    MailboxFull,
    MessageContext,
    RoutedAgent,
    RuntimeStopped,
    SingleThreadedAgentRuntime,
    TopicId,
    message_handler,
)
from tests.api.actor_programs import PROGRAMS


class Doer(BaseAgent):
    """Its message is an async function of itself."""

    def __init__(self):
        super().__init__("Does as it is told")
        self.log = []

    async def on_message_impl(self, message, ctx):
        return await message(self)


class Saver(Doer):
    async def save_state(self):
        await asyncio.sleep(0)
        return {"log": self.log}

    async def load_state(self, state):
        self.log = state["log"]


def doer(key):
    return AgentId("doer", key)


def noting(item):
    async def note(self):
        self.log.append(item)
        await asyncio.sleep(0)
        assert self.log[-1] == item, "another message came in between"
        return list(self.log)

    return note


async def started(factory=Doer, **options):
    runtime = SingleThreadedAgentRuntime(**options)
    await Doer.register(runtime, "doer", factory)
    runtime.start()
    return runtime


@pytest.mark.parametrize("program", PROGRAMS)
async def test_a_program_gives_the_same_results_as_on_autogen(program):
    ours = await program(agentctl)
    assert ours
    assert ours == await program(autogen_core)


async def test_many_first_messages_make_one_instance_which_takes_them_in_order():
    made = []

    async def slowly():
        await asyncio.sleep(0.01)
        made.append(Doer())
        return made[-1]

    runtime = await started(slowly)
    await runtime.publish_message(noting("published"), TopicId("doer:", "k"))
    replies = await asyncio.gather(
        *(runtime.send_message(noting(n), doer("k")) for n in range(200))
    )
    assert len(made) == 1
    assert replies[-1] == ["published", *range(200)]


async def test_different_instances_run_at_once():
    runtime, together = await started(), asyncio.Barrier(3)
    sends = (runtime.send_message(lambda self: together.wait(), doer(key)) for key in "abc")
    assert sorted(await asyncio.gather(*sends)) == [0, 1, 2]


@pytest.mark.parametrize("ring", ["ab", "abc"])
async def test_chains_that_would_wait_for_each_other_raise_with_the_cycle(ring):
    runtime, together = await started(), asyncio.Barrier(len(ring))

    async def visit_next(self):
        await together.wait()
        following = ring[(ring.index(self.id.key) + 1) % len(ring)]
        return await self.send_message(noting("visited"), doer(following))

    sends = (runtime.send_message(visit_next, doer(key)) for key in ring)
    [error] = [
        e for e in await asyncio.gather(*sends, return_exceptions=True) if isinstance(e, Deadlock)
    ]
    cycle = str(error).partition(": ")[2].partition(".")[0].split(" -> ")
    assert cycle[0] == cycle[-1]
    assert sorted(cycle[1:]) == [f"doer/{key}" for key in ring]
    assert await runtime.send_message(noting("alive"), doer("a"))


@pytest.mark.parametrize("seed", range(100))
async def test_no_tangle_of_sends_hangs_or_leaves_anything_behind(seed, monkeypatch):
    monkeypatch.setattr("agentctl.runtime.deadlocks.GRACE_SECONDS", 0.001)
    rng = random.Random(seed)
    runtime = await started(Saver, max_idle_agents=2, mailbox_size=2)

    def wandering(depth):
        async def wander(self):
            await asyncio.sleep(0)
            keys = rng.sample("abcde", rng.randint(0, 2) if depth else 0)
            if keys and rng.random() < 0.3:
                await self.publish_message(wandering(depth - 1), TopicId("doer:", keys[0]))
            await asyncio.gather(*(self.send_message(wandering(depth - 1), doer(k)) for k in keys))

        return wander

    sends = (runtime.send_message(wandering(4), doer(key)) for key in "abcde")
    ends = await asyncio.gather(*sends, return_exceptions=True)
    await runtime.stop_when_idle()
    assert {type(end) for end in ends} <= {type(None), Deadlock}
    assert runtime.unprocessed_messages_count == 0
    assert set(agentctl.get_current_agent_states().values()) <= {"idle", "error"}


async def test_a_long_chain_needs_no_deep_stack():
    async def onward(self):
        number = int(self.id.key)
        return number if number == 3000 else await self.send_message(onward, doer(str(number + 1)))

    assert await (await started()).send_message(onward, doer("0")) == 3000


async def test_a_throwing_factory_handler_or_close_harms_nothing_else(caplog):
    attempts = []

    class Sore(Doer):
        async def close(self):
            attempts.append("closed")
            raise OSError("sore")

    def factory():
        attempts.append("made")
        if len(attempts) == 1:
            raise ConnectionError("not yet")
        return Sore()

    async def fail(self):
        raise KeyError("boom")

    runtime = await started(factory)
    sends = [runtime.send_message(message, doer("a")) for message in (noting(1), fail, noting(3))]
    first, second, third = await asyncio.gather(*sends, return_exceptions=True)
    assert (type(first), type(second), third) == (ConnectionError, KeyError, [3])
    await runtime.send_message(noting(1), doer("b"))
    await runtime.close()
    assert attempts == ["made"] * 3 + ["closed"] * 2
    assert "doer/b failed to close" in caplog.text


async def test_an_error_in_a_published_message_can_be_raised_by_stopping():
    async def fail(self):
        raise KeyError("boom")

    runtime = await started(ignore_unhandled_exceptions=False)
    await runtime.publish_message(fail, TopicId("doer:", "a"))
    with pytest.raises(KeyError, match="boom"):
        await runtime.stop_when_idle()


async def test_a_full_mailbox_holds_the_publisher_back():
    runtime, release = await started(mailbox_size=3), asyncio.Event()
    await runtime.publish_message(lambda self: release.wait(), TopicId("doer:", "a"))

    async def flood():
        for number in range(50):
            await runtime.publish_message(noting(number), TopicId("doer:", "a"))

    flooding = asyncio.create_task(flood())
    await asyncio.sleep(0.01)
    assert (flooding.done(), runtime.unprocessed_messages_count) == (False, 3)
    release.set()
    await flooding
    await runtime.stop_when_idle()
    assert runtime.get_agent("doer", "a").log == list(range(50))
    with pytest.raises(MailboxFull, match="start"):
        await flood()


@pytest.mark.parametrize("seed", range(10))
async def test_stop_stop_when_idle_and_close_work_in_any_order_and_again(seed):
    runtime = await started()
    await runtime.send_message(noting(1), doer("a"))
    for name in [*random.Random(seed).choices(["stop", "stop_when_idle", "close"], k=5), "close"]:
        await getattr(runtime, name)()
    with pytest.raises(RuntimeStopped, match="closed"):
        await runtime.send_message(noting(2), doer("a"))


async def test_stop_tells_waiting_senders_and_close_interrupts_the_handler():
    runtime = await started()
    sends = [
        asyncio.create_task(runtime.send_message(lambda self: asyncio.sleep(100), doer("a")))
        for _ in range(2)
    ]
    await asyncio.sleep(0.01)
    await runtime.stop()
    with pytest.raises(RuntimeStopped):
        await sends[1]
    assert not sends[0].done()
    await runtime.close()
    with pytest.raises(agentctl.AgentInterrupted):
        await sends[0]


async def test_a_handler_cannot_wait_for_its_own_runtime():
    runtime = await started()
    with pytest.raises(RuntimeError, match="use stop"):
        await runtime.send_message(lambda self: self.runtime.stop_when_idle(), doer("a"))


def test_any_factory_can_be_registered_and_asked_with_plain_calls():
    async def needs_a_loop():
        await asyncio.sleep(0)

    runtime = SingleThreadedAgentRuntime()
    runtime.register_agent_type("box", list)
    runtime.register_agent_type("doer", Doer)
    runtime.register_agent_type("slow", needs_a_loop)
    assert runtime.get_agent("box", "k") is runtime.get_agent("box", "k")
    assert runtime.get_agent("box") is not runtime.get_agent("box")
    assert runtime.get_agent("doer", "k").id == doer("k")
    with pytest.raises(ValueError, match="already exists"):
        runtime.register_agent_type("box", list)
    with pytest.raises(TypeError, match="await"):
        runtime.get_agent("slow", "k")


async def test_idle_instances_are_paged_out_and_come_back_whole():
    runtime = await started(Saver, max_idle_agents=5)
    for turn in (1, 2):
        sends = (runtime.send_message(noting(turn), doer(str(key))) for key in range(300))
        replies = await asyncio.gather(*sends)
    await runtime.stop_when_idle()
    gc.collect()
    assert replies == [[1, 2]] * 300
    assert (
        sum(isinstance(each, Saver) and each.runtime is runtime for each in gc.get_objects()) == 5
    )
    assert len(await runtime.save_state()) == 300
    assert (await runtime.try_get_underlying_agent_instance(doer("0"))).log == [1, 2]


async def test_an_instance_that_cannot_save_its_state_stays_in_memory(caplog):
    for factory, item in ((Doer, "plain"), (Saver, lambda: "cannot be pickled")):
        runtime = await started(factory, max_idle_agents=0)
        await runtime.send_message(noting(item), doer("a"))
        await asyncio.sleep(0.01)
        assert await runtime.send_message(noting(2), doer("a")) == [item, 2]
    assert "stays in memory" in caplog.text


async def test_a_handler_without_a_message_type_is_refused_at_registration():
    class Vague(RoutedAgent):
        @message_handler
        async def on_it(self, message, ctx: MessageContext): ...

    with pytest.raises(TypeError, match=r"on_it.*annotated"):
        await Vague.register(SingleThreadedAgentRuntime(), "vague", lambda: Vague(""))


async def test_every_catalog_agent_is_a_type(model, cli):
    runtime = await started()
    assert await runtime.send_message("hi", AgentId("code-reviewer", "k")) == "answer to: hi"
    assert [(row["id"], row["calls"]) for row in cli.json("stats")] == [("code-reviewer", 1)]
    with pytest.raises(LookupError, match="Did you mean 'doer'"):
        await runtime.send_message("hi", AgentId("doerr", "k"))


async def test_a_policy_reaches_actors():
    runtime, tries = await started(), []

    async def flaky(self):
        tries.append(1)
        await asyncio.sleep(100 if len(tries) < 3 else 0)
        return len(tries)

    agentctl.apply_policy_to_current_agents(
        lambda _, agent: (agent.set_timeout(0.01), agent.set_retry(3))
    )
    assert await runtime.send_message(flaky, doer("a")) == 3
    [agent] = agentctl.get_current_agents().values()
    agent.set_rate_limit(max_calls_per_minute=1)
    held = asyncio.create_task(runtime.send_message(flaky, doer("b")))
    await asyncio.sleep(0.05)
    assert (agent.state, held.done()) == ("waiting", False)
    agent.set_rate_limit(None)
    assert await held == 4


async def test_sends_that_come_back_together_are_let_in_one_at_a_time():
    async def report(self):
        return await self.send_message(noting(self.id.key), doer("boss"))

    async def delegate(self):
        await asyncio.gather(*(self.send_message(report, doer(str(n))) for n in range(10)))
        return self.log

    assert await (await started()).send_message(delegate, doer("boss")) == list("0123456789")


async def test_a_send_that_came_back_keeps_the_instance_after_its_host_has_ended():
    runtime, inside, release = (
        await started(Saver, max_idle_agents=0),
        asyncio.Event(),
        asyncio.Event(),
    )

    async def linger(self):
        inside.set()
        await release.wait()
        self.log.append("lingered")

    async def leave_early(self):
        self.guest = asyncio.create_task(self.send_message(linger, self.id))
        await inside.wait()

    await runtime.send_message(leave_early, doer("a"))
    outsider = asyncio.create_task(runtime.send_message(noting("outsider"), doer("a")))
    await asyncio.sleep(0.01)
    release.set()
    assert await outsider == ["lingered", "outsider"]


async def test_a_cycle_through_a_task_is_a_deadlock_only_if_it_lasts():
    runtime, together = await started(), asyncio.Barrier(2)

    def visiting(other, waits):
        async def visit(self):
            await together.wait()
            self.errand = asyncio.create_task(self.send_message(noting("hello"), doer(other)))
            return await (self.errand if waits else asyncio.sleep(0.02))

        return visit

    for waits, deadlocks in ((False, 0), (True, 1)):
        sends = [
            runtime.send_message(visiting("b", waits), doer("a")),
            runtime.send_message(visiting("a", True), doer("b")),
        ]
        ends = await asyncio.gather(*sends, return_exceptions=True)
        assert sum(isinstance(end, Deadlock) for end in ends) == deadlocks


async def test_publishers_that_fill_each_others_mailboxes_lose_nothing():
    def work(number):
        return lambda self: self.publish_message(noting(number), TopicId("doer:", "boss"))

    async def scatter(self):
        for number in range(50):
            await self.publish_message(work(number), TopicId("doer:", "worker"))

    runtime = await started(mailbox_size=3)
    await runtime.send_message(scatter, doer("boss"))
    await runtime.stop_when_idle()
    assert runtime.get_agent("doer", "boss").log == list(range(50))


async def test_an_interrupt_drops_published_messages_that_wait():
    runtime = await started()
    for message in (lambda self: asyncio.sleep(100), noting("queued")):
        await runtime.publish_message(message, TopicId("doer:", "a"))
    await asyncio.sleep(0.01)
    agentctl.interrupt_current_agents()
    await asyncio.sleep(0.01)
    assert await runtime.send_message(noting("later"), doer("a")) == ["later"]


async def test_an_actors_budget_covers_the_calls_of_its_handlers(model):
    runtime = await started()
    [actor] = agentctl.get_current_agents().values()
    await runtime.send_message(lambda self: agentctl.Agent().acall("hi"), doer("a"))
    assert actor.usage.tokens == 15
    actor.set_budget(tokens=20)
    with pytest.raises(agentctl.BudgetExceeded):
        await runtime.send_message(lambda self: agentctl.Agent().acall("hi"), doer("a"))
    assert (len(model.requests), actor.state) == (1, "error")
