"""A run's limits across workers. Each attempt is lent a share of the budget to keep within."""

import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import reduce

import msgspec
from temporalio import workflow

from agentctl.core.agent import AgentSpec
from agentctl.core.limits import MAX_PARALLEL
from agentctl.core.settings import Limits, Settings
from agentctl.runs.limits import AgentLimits
from agentctl.runs.progress import Progresses
from agentctl.runtime.gate import over_budget
from agentctl.runtime.policy import Amount, Policy

# Temporal takes 2,000 pending activities of one workflow.
_MOST_AT_ONCE = 1000
# Of what is free. An attempt for which that is too little comes back and says what it needs.
_SHARE = 16


class Ledger:
    def __init__(self, flags: Limits, settings: Settings, progress: Progresses) -> None:
        self._limits = AgentLimits(flags, settings)
        self._progress = progress
        # The default is what one machine should bear. Here the workers' slots decide.
        at_once = self._limits.of_run.max_parallel
        if flags.max_parallel is None and at_once == MAX_PARALLEL:
            at_once = _MOST_AT_ONCE
        capped = Limits(max_parallel=min(at_once or _MOST_AT_ONCE, _MOST_AT_ONCE))
        self._run = Policy(capped.over(self._limits.of_run))
        self._agents: dict[str, Policy] = {}

    def change(self, newer: Limits) -> Limits:
        self._limits.flags = newer.over(self._limits.flags)
        self._run.follow(self._limits.of_run)
        return self._limits.of_run

    @asynccontextmanager
    async def admit(
        self, agent: AgentSpec | None, need: Amount, *, spends: bool
    ) -> AsyncIterator[Limits]:
        """Gives the limits for one attempt. Raises `BudgetExceeded` if `need` can never fit."""
        policies = [*([self._policy_of(agent)] if agent else []), self._run]
        async with AsyncExitStack() as held:
            for policy in policies:
                if policy.slots:
                    await held.enter_async_context(policy.slots)
            share = Amount(math.inf, math.inf)
            if spends:
                await self._keep_the_rate(policies)
                share = await self._lend([p for p in policies if p.has_budget], need, held)
            interval = max(policy.interval for policy in policies)
            yield msgspec.structs.replace(
                self._limits.of_step(agent),
                max_parallel=None,
                rate=60 / interval if interval else None,
                budget=None if share.dollars == math.inf else share.dollars,
                token_budget=None if share.tokens == math.inf else int(share.tokens),
            )

    def _policy_of(self, agent: AgentSpec) -> Policy:
        if agent.id not in self._agents:
            self._agents[agent.id] = Policy(self._limits.of_agent(agent), owner=agent.name)
        return self._agents[agent.id]

    async def _keep_the_rate(self, policies: list[Policy]) -> None:
        now = workflow.time()
        start = max(now, *(policy.next_start for policy in policies))
        for policy in policies:
            policy.last_start = start if policy.interval else now
        if start > now:
            await workflow.sleep(start - now)

    async def _lend(self, budgets: list[Policy], need: Amount, held: AsyncExitStack) -> Amount:
        if not budgets:
            return Amount(math.inf, math.inf)
        need = Amount(need.dollars, max(math.ceil(need.tokens), 1))
        self._count_spending()
        # Another lane may take the room between the look and this one's turn.
        while not all(policy.can_afford(need) for policy in budgets):
            for policy in budgets:
                if not policy.could_afford(need):
                    raise over_budget(policy, need)
            await workflow.wait_condition(
                lambda: (
                    all(policy.can_afford(need) for policy in budgets)
                    or not all(policy.could_afford(need) for policy in budgets)
                )
            )
        left = (policy.budget.minus(policy.spent).minus(policy.reserved) for policy in budgets)
        free = map(min, zip(*left, strict=True))
        share = Amount(*(max(n, f / _SHARE) for n, f in zip(need, free, strict=True)))
        lent = Amount(*(0 if part == math.inf else part for part in share))
        for policy in budgets:
            policy.reserved = policy.reserved.plus(lent)
        held.callback(self._take_back, budgets, lent)
        return share

    def _take_back(self, budgets: list[Policy], lent: Amount) -> None:
        for policy in budgets:
            # Rounding must not leave a trace that keeps the last request waiting for ever.
            policy.reserved = Amount(*(round(part, 12) for part in policy.reserved.minus(lent)))
        self._count_spending()

    def _count_spending(self) -> None:
        spent = self._progress.spent()
        # In a fixed order, since a replay must come to the very same sum.
        self._run.spent = reduce(Amount.plus, sorted(spent.values()), Amount())
        for agent, policy in self._agents.items():
            policy.spent = spent.get(agent, Amount())
