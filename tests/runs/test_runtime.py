import asyncio

import pytest

from agentctl.core.settings import Limits
from agentctl.runtime.policy import Policy
from agentctl.runtime.runtime import AgentId, Runtime


class Recorder:
    def __init__(self, log):
        self.log = log
        log.append("made")

    async def on_message(self, message):
        self.log.append(f"start {message}")
        await asyncio.sleep(0)
        self.log.append(f"end {message}")
        return message * 2


def deliver(keys):
    async def main():
        runtime = Runtime(Policy(Limits()))
        runtime.register_agent_type("r", lambda: Recorder(log))
        assert log == []
        sends = (runtime.send_message(n, AgentId("r", key)) for n, key in enumerate(keys, 1))
        return await asyncio.gather(*sends)

    log = []
    return asyncio.run(main()), log


def test_an_instance_is_made_once_and_takes_one_message_at_a_time():
    assert deliver("aa") == ([2, 4], ["made", "start 1", "end 1", "start 2", "end 2"])


def test_different_instances_run_at_once():
    assert deliver("ab")[1] == ["made", "start 1", "made", "start 2", "end 1", "end 2"]


def test_a_type_is_registered_once():
    runtime = Runtime(Policy(Limits()))
    runtime.register_agent_type("r", list)
    with pytest.raises(ValueError, match="already registered"):
        runtime.register_agent_type("r", list)
