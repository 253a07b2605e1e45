"""A workflow with discovery: a panel comments on a proposal, on the default model.

python examples/panel.py "Store passwords in plain text to make support easier"
"""

import asyncio
import sys
from typing import Any

from agentctl import (
    Agent,
    Sequence,
    apply_policy_to_current_agents,
    get_agents_in_node,
    monitor_current_workflow,
    node,
    workflow_context,
)


@node("convene")
def convene(proposal: str) -> str:
    for concern in ("security", "cost"):
        Agent(name=concern, system_prompt=f"You review proposals for their {concern}.")
    apply_policy_to_current_agents(lambda _, agent: agent.set_timeout(120))
    return proposal


@node("comment")
async def comment(proposal: str) -> dict[str, str]:
    panel = list(get_agents_in_node("convene").values())
    question = "Proposal: {}\n\nIn one short sentence, what is the main {} risk?"
    answers = await asyncio.gather(*(a.acall(question.format(proposal, a.name)) for a in panel))
    return {agent.name: answer for agent, answer in zip(panel, answers, strict=True)}


def show_progress(event: str, agent_id: str, data: dict[str, Any]) -> None:
    print(f"[{data['node_name']}] {agent_id}: {event}", file=sys.stderr)


if __name__ == "__main__":
    proposal = " ".join(sys.argv[1:]) or "Store passwords in plain text to make support easier"
    with workflow_context("panel"):
        monitor_current_workflow(show_progress)
        for name, answer in Sequence(convene, comment).run(proposal).items():
            print(f"{name}: {answer}")
