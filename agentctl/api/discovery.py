"""Find, watch and steer the agents of the current workflow."""

import inspect
from collections.abc import Callable

from agentctl.core.states import State
from agentctl.runtime.member import Member
from agentctl.runtime.workflow import Monitor, current_workflow, logger, opened_workflow


def get_current_agents() -> dict[str, Member]:
    """A snapshot, in order of creation. It includes agents that no variable holds."""
    return current_workflow().members.copy()


def get_current_agent_states() -> dict[str, State]:
    return {agent_id: agent.state for agent_id, agent in get_current_agents().items()}


def get_agents_in_node(name: str) -> dict[str, Member]:
    """The agents made while that node ran."""
    return {key: agent for key, agent in get_current_agents().items() if agent.node_name == name}


def interrupt_current_agents() -> None:
    """Calls in flight raise `AgentInterrupted`, and flows stop. The agents stay usable."""
    workflow = current_workflow()
    if opened_workflow.get() is None and not (workflow.members or workflow.in_flight):
        logger.warning(
            "Nothing was interrupted: this thread's workflow is empty. To reach another thread's, "
            "call interrupt() on what its workflow_context() gave, or on an agent's .workflow."
        )
    workflow.interrupt()


def apply_policy_to_current_agents(policy: Callable[[str, Member], object]) -> None:
    for agent_id, agent in get_current_agents().items():
        policy(agent_id, agent)


def monitor_current_workflow(monitor: Monitor) -> None:
    """From now on, `monitor(event, agent_id, data)` is called where each event happens."""
    if inspect.iscoroutinefunction(monitor):
        raise TypeError("A monitor is a plain function, not `async def`.")
    current_workflow().monitors.append(monitor)
