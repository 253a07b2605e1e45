"""What a person should see before running a flow that a model wrote."""

from agentctl.core.agent import AgentSpec
from agentctl.flow import plan
from agentctl.tools.grants import grant_for
from agentctl.tools.mcp.names import PREFIX

_POWERFUL = ("Bash", "Write", "Edit", "WebFetch")


def commands(flow: plan.Plan) -> list[str]:
    return [plan.spell(node.command) for node in flow.nodes() if isinstance(node, plan.RunCommand)]


def called_agents(flow: plan.Plan) -> list[AgentSpec]:
    numbers = (node.agent for node in flow.nodes() if isinstance(node, plan.CallAgent))
    return [flow.agents[number] for number in dict.fromkeys(numbers)]


def powers(flow: plan.Plan) -> dict[str, list[str]]:
    """By agent, the tools that change something or reach beyond this machine."""
    found = {agent.name: _powers(agent) for agent in called_agents(flow) if not agent.remote}
    return {name: tools for name, tools in found.items() if tools}


def _powers(agent: AgentSpec) -> list[str]:
    of_servers = (tool for tool in agent.tools or () if tool.startswith(PREFIX))
    return [*(tool for tool in _POWERFUL if grant_for(agent, tool)), *of_servers]
