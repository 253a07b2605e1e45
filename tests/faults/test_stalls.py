"""A model server that falls silent or breaks off."""

import pytest

from tests.support.cli import PATIENCE
from tests.support.model_server import Reply

FLOW = 'Plan:"first" -> Plan:"second"'
# The server keeps such a connection open, and sends nothing more.
STALLED = Reply("half an", finish="drop", headers={"Connection": "keep-alive"})
CUT = Reply("half an", finish="drop", headers={"Content-Length": "99999"})


def shorten_silence():
    import httpx2

    from agentctl.models import retry

    limits = httpx2.Timeout.as_dict
    httpx2.Timeout.as_dict = lambda self: limits(self) | {"read": self.read and 1}
    retry.FIRST_WAIT_SECONDS = 0.001


@pytest.mark.parametrize(
    ("reply", "flags", "cause"),
    [
        (None, (), "stopped answering"),
        (STALLED, (), "stopped answering"),
        (None, ("--timeout", "0.7"), "timeout of 0.7s"),
        (STALLED, ("--timeout", "0.7"), "timeout of 0.7s"),
        (CUT, (), "keeps breaking off"),
    ],
    ids=["no headers", "mid-answer", "no headers, timeout", "mid-answer, timeout", "cut"],
)
def test_the_step_fails_with_its_cause_and_only_it_is_repeated(
    cli, server, gate, reply, flags, cause
):
    def respond(seen):
        if gate.is_set() or "second" not in seen.prompt:
            return "whole"
        return reply or (gate.wait(PATIENCE) and "late")

    server.respond = respond
    before = None if flags else shorten_silence
    failed = cli.json("run", "-e", FLOW, *flags, before=before, code=1)
    assert (failed["status"], failed["output"]) == ("failed", "")
    assert cause in failed["error"]
    gate.set()
    server.requests.clear()
    assert cli.json("resume", "--timeout", "60")["output"] == "whole"
    assert ["second" in seen.prompt for seen in server.requests] == [True]
