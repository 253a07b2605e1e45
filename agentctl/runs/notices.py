"""What a run says before its first step."""

from collections.abc import Iterator

from agentctl.core.events import Notice
from agentctl.flow import plan
from agentctl.runs.choices import Choices, requested_model
from agentctl.runs.past import Past
from agentctl.tools.toolbox import TOOLS, missing_tools


def notices(flow: plan.Plan, choices: Choices, past: Past) -> Iterator[Notice]:
    for ref, reason in {choice.ref: choice.reason for choice in choices.values()}.items():
        yield Notice(f"Model: {ref} ({reason})")
    for note in dict.fromkeys(note for choice in choices.values() for note in choice.notes):
        yield Notice(note)
    with_tools = dict.fromkeys(
        flow.agents[node.agent]
        for node in flow.nodes()
        if isinstance(node, plan.CallAgent) and choices[requested_model(flow, node)].offers_tools
    )
    if lacking := {agent.name: tools for agent in with_tools if (tools := missing_tools(agent))}:
        names = dict.fromkeys(tool for tools in lacking.values() for tool in tools)
        yield Notice(
            f"No such tools here: {', '.join(names)} (named by {', '.join(lacking)}). "
            f"Agents can use {', '.join(TOOLS)}.",
            warning=True,
        )
    for step in past.in_flight.values():
        if step.purpose == "command":
            text = f"Step {step.key} was under way when the run stopped, and runs again"
            yield Notice(f"{text}: {step.prompt[:200]}", warning=True)
