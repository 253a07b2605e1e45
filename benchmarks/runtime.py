"""The actor runtime and discovery, beside autogen-core: `python -m benchmarks.runtime`.

Times are CPU time, the least of several rounds that alternate between the two libraries.
"""

import asyncio
import gc
import importlib
import resource
import subprocess
import sys
import time
import tracemalloc
from dataclasses import dataclass

import agentctl

LIBRARIES = ("agentctl", "autogen_core")
ACTOR_NAMES = "AgentId, MessageContext, RoutedAgent, SingleThreadedAgentRuntime, message_handler"
ROUNDS = 5


@dataclass
class Ping:
    number: int


async def started(library, **options):
    lib = importlib.import_module(library)

    class Counter(lib.RoutedAgent):
        def __init__(self):
            super().__init__("Counts")
            self.count = 0

        @lib.message_handler
        async def on_ping(self, message: Ping, ctx: lib.MessageContext) -> Ping:
            self.count += 1
            return message

        async def save_state(self):
            return {"count": self.count}

        async def load_state(self, state):
            self.count = state["count"]

    runtime = lib.SingleThreadedAgentRuntime(**options)
    await Counter.register(runtime, "counter", lambda: Counter())
    runtime.start()
    return runtime, lambda key: runtime.send_message(Ping(1), lib.AgentId("counter", key))


async def seconds_a_send(library, count=5000):
    runtime, send = await started(library)
    await send("k")
    began = time.process_time()
    for _ in range(count):
        await send("k")
    spent = time.process_time() - began
    await runtime.close()
    return spent / count


def allocated():
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


async def bytes_an_idle_actor(library, count=10_000):
    runtime, send = await started(library)
    await send("warm")
    tracemalloc.start()
    before = allocated()
    for number in range(count):
        await send(f"key-{number}")
    grown = allocated() - before
    tracemalloc.stop()
    await runtime.close()
    return grown / count


async def megabytes_with_paging():
    runtime, send = await started("agentctl", max_idle_agents=1000)
    peaks = {}
    for number in range(1, 1_000_001):
        await send(f"key-{number}")
        if number in (100_000, 1_000_000):
            peaks[number] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    await runtime.close()
    return peaks


def seconds_to_import(library):
    code = f"import time; t = time.process_time(); from {library} import {ACTOR_NAMES}"
    code += "; print(time.process_time() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def least(measure):
    rounds = [[measure(library) for library in LIBRARIES] for _ in range(ROUNDS)]
    return [min(column) for column in zip(*rounds, strict=True)]


def milliseconds(work, count=200):
    began = time.process_time()
    for _ in range(count):
        work()
    return (time.process_time() - began) / count * 1000


def discovery():
    def limit(_, agent):
        agent.set_rate_limit(max_calls_per_minute=60)

    make = agentctl.Agent
    with agentctl.workflow_context():
        tracemalloc.start()
        before = allocated()
        for _ in range(1000):
            make()
        print(f"1,000 agents, in all: {(allocated() - before) / 1e6:.2f} MB")
        tracemalloc.stop()
        print(f"get_current_agents: {milliseconds(agentctl.get_current_agents):.4f} ms")
        print(f"get_current_agent_states: {milliseconds(agentctl.get_current_agent_states):.4f} ms")
        each = milliseconds(lambda: agentctl.apply_policy_to_current_agents(limit)) / 1000
        print(f"a policy, for each agent: {each:.5f} ms")
        print(f"making one more agent: {milliseconds(make):.4f} ms")


def main():
    # First, while the process's peak is still its own.
    for keys, peak in asyncio.run(megabytes_with_paging()).items():
        print(f"peak memory after {keys:,} keys with paging: {peak:.0f} MB")
    ours, theirs = least(lambda library: asyncio.run(seconds_a_send(library)))
    times = f"{ours * 1e6:.1f} µs, autogen-core {theirs * 1e6:.1f} µs"
    print(f"send_message: {times} ({theirs / ours:.1f}x)")
    ours, theirs = (asyncio.run(bytes_an_idle_actor(library)) for library in LIBRARIES)
    print(f"an idle actor, of 10,000: {ours:.0f} bytes, autogen-core {theirs:.0f}")
    ours, theirs = least(seconds_to_import)
    print(
        f"import: {ours * 1000:.0f} ms, autogen-core {theirs * 1000:.0f} ms ({ours / theirs:.0%})"
    )
    discovery()


if __name__ == "__main__":
    main()
