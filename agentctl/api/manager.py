"""Opens workflows, and looks across all of them."""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agentctl.runtime.member import Member
from agentctl.runtime.workflow import Workflow, forget, known_workflows, opened_workflow

ENDED_WORKFLOWS_KEPT = 100


class WorkflowManager:
    def __init__(self) -> None:
        self._ended: deque[Workflow] = deque()

    def get_all_discovered_agents(self) -> dict[str, Member]:
        return {key: agent for w in known_workflows() for key, agent in w.members.copy().items()}

    def get_workflow_agents(self, name: str) -> dict[str, Member]:
        """Of the latest workflow of that name; empty if there is none."""
        named = (workflow for workflow in reversed(known_workflows()) if workflow.name == name)
        return next((workflow.members.copy() for workflow in named), {})

    def interrupt_all_workflows(self) -> None:
        for workflow in known_workflows():
            workflow.interrupt()

    def get_global_summary(self) -> dict[str, Any]:
        workflows = {w.name: _summary(w.members.copy()) for w in known_workflows()}
        return {
            "global_agent_discovery": _summary(self.get_all_discovered_agents()),
            "workflows": workflows,
            "total_workflows": len(workflows),
        }

    def close_workflow(self, name: str) -> None:
        """Interrupt every workflow of that name, and let go of its agents and monitors."""
        for workflow in known_workflows():
            if workflow.name == name:
                workflow.interrupt()
                workflow.members.clear()
                workflow.monitors.clear()
                forget(workflow)

    def keep(self, ended: Workflow) -> None:
        self._ended.append(ended)
        if len(self._ended) > ENDED_WORKFLOWS_KEPT:
            oldest = self._ended.popleft()
            # One whose calls go on must stay within reach of an interrupt.
            if not oldest.in_flight:
                forget(oldest)


_MANAGER = WorkflowManager()


def get_workflow_manager() -> WorkflowManager:
    return _MANAGER


@contextmanager
def workflow_context(name: str | None = None) -> Iterator[Workflow]:
    """Open a new workflow for this thread or task, and for the tasks that it starts."""
    workflow = Workflow(name)
    token = opened_workflow.set(workflow)
    try:
        yield workflow
    finally:
        opened_workflow.reset(token)
        _MANAGER.keep(workflow)


def _summary(agents: dict[str, Member]) -> dict[str, Any]:
    states = {agent_id: agent.state for agent_id, agent in agents.items()}
    return {
        "total_agents": len(agents),
        "agent_states": states,
        "by_state": dict(Counter(states.values())),
    }
