"""Which limit holds where, from flags, settings and agents."""

from collections.abc import Mapping

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import InvalidInput
from agentctl.core.settings import Limits, Settings
from agentctl.flow import plan
from agentctl.models.choice import ModelChoice
from agentctl.models.prices import has_price
from agentctl.runs.choices import Choices, requested_model
from agentctl.runtime.policy import Amount, Policy


class RunLimits:
    def __init__(self, flags: Limits, settings: Settings) -> None:
        self._flags = flags
        self._settings = settings
        self._policies: dict[str, Policy] = {}
        self.of_run = flags.over(settings)

    def of_agent(self, agent: AgentSpec) -> Limits:
        """Its own alone: from the settings, else from its file."""
        named = self._settings.agents
        return (named.get(agent.id) or named.get(agent.name) or Limits()).over(agent.limits)

    def of_step(self, agent: AgentSpec | None) -> Limits:
        """For the timeout, the turns and the cap on an answer."""
        own = self.of_agent(agent) if agent else Limits()
        return self._flags.over(own).over(self._settings)

    def policy_of(self, agent: AgentSpec, spent: Mapping[str | None, Amount]) -> Policy:
        """Every version of an agent in a run shares one."""
        if agent.id not in self._policies:
            self._policies[agent.id] = Policy(self.of_agent(agent), spent.get(agent.id), agent.name)
        return self._policies[agent.id]

    def check(self, flow: plan.Plan, choices: Choices) -> None:
        """Refuse a budget that could not be kept."""
        for choice in dict.fromkeys(choices.values()):
            self._check(self.of_run, choice)
        steps = (node for node in flow.nodes() if isinstance(node, plan.CallAgent))
        for agent, model in {(step.agent, requested_model(flow, step)) for step in steps}:
            self._check(self.of_agent(flow.agents[agent]), choices[model])

    def _check(self, limits: Limits, model: ModelChoice) -> None:
        if limits.token_budget and model.delegates:
            raise InvalidInput(
                f"{model.ref} cannot be held to a token budget.", "Use --budget, in dollars."
            )
        if limits.budget is not None and not has_price(model.ref, self._settings):
            raise InvalidInput(
                f"A budget in dollars cannot be kept: the price of {model.ref} is not known.",
                f'Add prices."{model.ref}" = {{input = 3.0, output = 15.0}} to agentctl.toml, in '
                "dollars for a million tokens, or use --token-budget.",
            )
