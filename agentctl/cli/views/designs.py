"""A designed flow, and the calls that made it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from agentctl.cli import output
from agentctl.cli.views.diagnostics import diagnostic_json, show_diagnostics
from agentctl.cli.views.downloads import fetch_models
from agentctl.cli.views.figures import spending
from agentctl.cli.views.plans import graph_text
from agentctl.core.cards import card_of
from agentctl.core.model import Usage
from agentctl.flow.plan import Plan
from agentctl.runs.design.cautions import called_agents, commands, powers
from agentctl.runs.design.consultant import Consultant
from agentctl.runs.design.review import Review


def announce(work: str, consultant: Consultant, *, with_notes: bool = True) -> None:
    model = consultant.model
    output.say(f"{work} with {model.ref} ({model.reason})", "dim")
    for note in model.notes if with_notes else ():
        output.explain(note)
    fetch_models([model.ref])


def working(text: str) -> AbstractContextManager[object]:
    console = output.console(stderr=True)
    return console.status(text) if console.is_interactive else nullcontext()


def show_spending(work: str, usages: Sequence[Usage]) -> None:
    if usages:
        total = Usage.total(usages)
        output.say(
            f"{work}: {spending(total.input_tokens + total.output_tokens, total.cost)}", "dim"
        )


def show_design(review: Review, flow: Plan) -> None:
    lines = [f"Wrote {review.source.file}", "", graph_text(flow), ""]
    new, reused = _agents(flow)
    parameters = [
        name if default is None else f"{name} (default: {output.one_line(default, 40)})"
        for name, default in review.parameters.items()
    ]
    facts = {"New temp agents": new, "Existing agents": reused, "Parameters": parameters}
    lines += [f"{title}: {', '.join(names)}" for title, names in facts.items() if names]
    if review.call:
        lines += ["Use it as a step:", f"  {review.call}"]
    output.result("\n".join(lines).rstrip())


def show_cautions(review: Review, flow: Plan) -> None:
    show_diagnostics(review.diagnostics, output.console(stderr=True))
    if scripts := commands(flow):
        output.warn("A model wrote these commands. They run as you, unasked and unconfined:")
        for script in scripts:
            output.say("  $ " + output.visible(script).replace("\n", "\n    "))
    for name, tools in powers(flow).items():
        output.note(f"{name} may ask to use {', '.join(tools)}.")
    for agent in called_agents(flow):
        if agent.remote:
            output.warn(f"{agent.name} is remote: its prompts go to {agent.remote.url}.")


def design_json(name: str, review: Review, flow: Plan, designer: Consultant) -> dict[str, Any]:
    new, reused = _agents(flow)
    return {
        "name": name,
        "path": review.source.file,
        "flow": review.source.text,
        "agents": new,
        "reused": reused,
        "parameters": review.parameters,
        "call": review.call,
        "commands": commands(flow),
        "powerfulTools": powers(flow),
        "warnings": [diagnostic_json(found) for found in review.diagnostics],
        "model": designer.model.ref,
        "calls": len(designer.usages),
        "inputTokens": designer.spent.input_tokens,
        "outputTokens": designer.spent.output_tokens,
        "cost": designer.spent.cost,
    }


def _agents(flow: Plan) -> tuple[list[str], list[str]]:
    """Those that the flow defines, and the others that it calls."""
    new = [agent for agent in flow.agents if agent.kind == "temp" and agent.path is None]
    reused = [card_of(agent).name for agent in called_agents(flow) if agent not in new]
    return [agent.name for agent in new], reused
