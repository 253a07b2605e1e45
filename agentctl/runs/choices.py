"""Picks the model for every step of a Plan before anything runs."""

from collections.abc import Mapping

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import InvalidInput
from agentctl.flow import plan
from agentctl.flow.conditions import any_judged, atoms
from agentctl.models.choice import ModelChoice, choose_model
from agentctl.models.refs import PROVIDERS
from agentctl.models.remote.target import REF_PREFIX
from agentctl.runs.project import Project
from agentctl.runs.remote.access import remote_choice

JUDGES_ONLY = "only to judge the answers for the guards"
_AS_BEFORE = "as when the run began"

# By the model that a step asks for; the empty name is the default.
Choices = dict[str, ModelChoice]


def requested_model(flow: plan.Plan, step: plan.CallAgent) -> str:
    return requested_for(flow.agents[step.agent], step.model)


def requested_for(agent: AgentSpec, model: str | None) -> str:
    """A key of `Choices`. A remote agent answers in a model's place, whichever was asked for."""
    return REF_PREFIX + agent.name if agent.remote else model or agent.model or ""


def model_for(project: Project, agent: AgentSpec, forced: str | None) -> ModelChoice:
    """An embedded one must go through `fetch_model` before it is asked."""
    if agent.remote:
        return remote_choice(project, agent)
    return choose_model(
        forced=forced, requested=agent.model, settings=project.settings, env=project.model_env
    )


def choose_models(
    project: Project, flow: plan.Plan, forced: str | None, earlier: Mapping[str, str] | None = None
) -> Choices:
    """`earlier` holds a resumed run's models, which stay unless `forced` overrules them."""

    def choose(forced: str | None, requested: str) -> ModelChoice:
        return choose_model(
            forced=forced, requested=requested, settings=project.settings, env=project.model_env
        )

    choices: Choices = {}
    asks_verdicts = any(map(_asks_verdict, flow.nodes()))
    for node in flow.nodes():
        is_needed = isinstance(node, plan.CallAgent) or any_judged(_guards(node))
        requested = requested_model(flow, node) if isinstance(node, plan.CallAgent) else ""
        if isinstance(node, plan.CallAgent) and flow.agents[node.agent].remote:
            if requested not in choices:
                choices[requested] = remote_choice(project, flow.agents[node.agent])
            # Whether an answer passed is for a model of ours to say.
            requested, is_needed = node.model or "", asks_verdicts
        if requested in choices or not is_needed:
            continue
        kept = None if forced else (earlier or {}).get(requested)
        try:
            choices[requested] = choose(forced or kept, requested)
        except InvalidInput as error:
            place = f"Line {node.line}: " if requested and not (forced or kept) else ""
            message = error.message.replace("--model", _AS_BEFORE) if kept else error.message
            raise InvalidInput(place + message, error.hint) from None
        if kept:
            choices[requested] = msgspec.structs.replace(choices[requested], reason=_AS_BEFORE)
    return _with_judges_named(flow, choices) if any(c.target for c in choices.values()) else choices


def _with_judges_named(flow: plan.Plan, choices: Choices) -> Choices:
    """Remote steps need no model, so it is said why there is one that no step calls."""
    steps = (node for node in flow.nodes() if isinstance(node, plan.CallAgent))
    called = {choices[requested_model(flow, step)].ref for step in steps}
    return {
        name: choice
        if choice.ref in called
        else msgspec.structs.replace(choice, reason=f"{JUDGES_ONLY}; {choice.reason}")
        for name, choice in choices.items()
    }


def agents_with_our_tools(flow: plan.Plan, choices: Choices) -> list[AgentSpec]:
    steps = (node for node in flow.nodes() if isinstance(node, plan.CallAgent))
    models = ((step.agent, choices[requested_model(flow, step)]) for step in steps)
    numbers = {agent for agent, model in models if model.offers_tools and not model.delegates}
    return [flow.agents[number] for number in sorted(numbers)]


def check_model_name(project: Project, name: str) -> None:
    """Only the name is in question, not whether this machine has its key."""
    keys = {name: "key" for provider in PROVIDERS.values() for name in provider.key_variables}
    choose_model(forced=None, requested=name, settings=project.settings, env=keys)


def _guards(node: plan.Node) -> list[plan.Guard]:
    if isinstance(node, plan.Choice):
        return [guard for branch in node.branches for guard in branch.guards]
    return [node.guard] if isinstance(node, plan.Test) else []


def _asks_verdict(node: plan.Node) -> bool:
    tests = (test for guard in _guards(node) if guard.condition for test in atoms(guard.condition))
    return any(isinstance(test, plan.Passed) for test in tests)
