"""A run's limits across workers. Each attempt is lent a share of the budget to keep within."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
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
    def __init__(
        self, flags: Limits, settings: Settings, progress: Progresses, is_halted: Callable[[], bool]
    ) -> None:
        self._limits = AgentLimits(flags, settings)
        self._progress = progress
        self._is_halted = is_halted
        self._run = Policy(Limits(max_parallel=self._at_once).over(self.limits))
        self._agents: dict[str, tuple[AgentSpec, Policy]] = {}

    @property
    def limits(self) -> Limits:
        return self._limits.of_run

    @property
    def _at_once(self) -> int:
        wanted = self.limits.max_parallel
        # The default is what one machine should bear. Here the workers' slots decide.
        is_default = self._limits.flags.max_parallel is None and wanted == MAX_PARALLEL
        return _MOST_AT_ONCE if is_default or not wanted else min(wanted, _MOST_AT_ONCE)

    def change(self, flags: Limits, settings: Settings) -> None:
        """An attempt that is under way keeps what it was given."""
        at_once = self._at_once
        self._limits = AgentLimits(flags.over(self._limits.flags), settings)
        self._run.follow(self.limits)
        if self._at_once != at_once:
            self._run.slots = asyncio.Semaphore(self._at_once)
        for agent, policy in self._agents.values():
            policy.follow(self._limits.of_agent(agent))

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
            self._agents[agent.id] = agent, Policy(self._limits.of_agent(agent), owner=agent.name)
        return self._agents[agent.id][1]

    async def _keep_the_rate(self, policies: list[Policy]) -> None:
        now = workflow.time()
        start = max(now, *(policy.next_start for policy in policies))
        for policy in policies:
            policy.last_start = start if policy.interval else now
        if start > now:
            with suppress(TimeoutError):
                await workflow.wait_condition(self._is_halted, timeout=start - now)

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
        for agent, policy in self._agents.values():
            policy.spent = spent.get(agent.id, Amount())
