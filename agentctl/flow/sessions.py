"""Sessions: the steps with the same `session=NAME` share a conversation."""

from collections.abc import Sequence

from msgspec.structs import replace

from agentctl.core.events import Outcome
from agentctl.flow import plan
from agentctl.flow.host import AgentCall, Host
from agentctl.flow.lane import Lane
from agentctl.flow.results import Result


async def call_in_session(call: AgentCall, node: plan.CallAgent, lane: Lane, host: Host) -> Outcome:
    """Make a call after those of its step's session, if it has one. A failed call does not join."""
    name = node.session or node.continues
    if not name:
        return await host.call_agent(call)
    keys = lane.sessions.setdefault(name, {})
    after = next(reversed(keys), node.continues)
    outcome = await host.call_agent(replace(call, session=name, after=after))
    if outcome.status == "passed":
        keys[call.key] = None
    return outcome


def context_for(node: plan.CallAgent, lane: Lane) -> Sequence[Sequence[Result]]:
    """The latest results, less the answers that the step's conversation already has."""
    if node.session not in lane.sessions:
        return lane.history
    known = lane.sessions[node.session]
    batches = ([result for result in batch if result.key not in known] for batch in lane.history)
    return [batch for batch in batches if batch]
