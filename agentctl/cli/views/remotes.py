"""What `register` and `health` report."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from agentctl.cli import output
from agentctl.cli.views.agents import remote_json, warn_if_keyless
from agentctl.cli.views.tables import show_table
from agentctl.core.agent import AgentSpec
from agentctl.core.cards import card_of
from agentctl.runs.clock import local_time
from agentctl.runs.remote.health import Health


def show_registered(agents: Sequence[AgentSpec], as_json: bool) -> None:
    rows = []
    for agent in agents:
        remote = agent.remote
        assert remote is not None
        names = {"success": True, "agent_id": card_of(agent).id, "agent_name": agent.name}
        rows.append(names | remote_json(remote))
        if not as_json:
            signed = f", with the key {remote.key_id!r}" if remote.key_handle else ""
            until = f", until {local_time(remote.expires)}" if remote.expires else ""
            output.result(f"Registered {agent.name} at {remote.url}{signed}{until}")
        warn_if_keyless(agent)
    if as_json:
        _one_or_all(rows)


def show_handed_in(server: str, replies: Iterable[Mapping[str, Any]], as_json: bool) -> None:
    rows = []
    for reply in replies:
        rows.append({key: reply.get(key) for key in ("success", "agent_id", "agent_name")})
        if not as_json:
            name = output.one_line(str(reply.get("agent_name")))
            output.result(f"Registered {name} in the workspace of {server}")
    if as_json:
        _one_or_all(rows)


def show_health(found: Sequence[Health]) -> None:
    rows = [
        (each.agent, each.status, "" if (ms := each.response_time_ms) is None else f"{ms:,.0f} ms")
        for each in found
    ]
    show_table(("AGENT", "STATUS", "TIME"), rows, right=["TIME"])
    for each in found:
        if each.status != "healthy" or len(found) == 1:
            output.say(f"{each.agent}: {each.detail}")


def _one_or_all(rows: Sequence[object]) -> None:
    output.as_json(rows[0] if len(rows) == 1 else rows)
