"""Admits requests to models: within the rate, the provider's patience and every budget."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from agentctl.core.model import Usage
from agentctl.runtime.deadline import Deadline
from agentctl.runtime.policy import Amount, Backpressure, Policy

# Below this, what is left of a budget buys no answer from a back end that spends it by itself.
_LEAST_DOLLARS = 0.0001


class OverBudget(Exception):
    """The next request cannot fit, even after those in flight have settled."""

    def __init__(self, policy: Policy, needed: Amount) -> None:
        if policy.spent.tokens + needed.tokens > policy.budget.tokens:
            key = "token_budget"
            limit, spent, worst = (
                f"{a.tokens:,.0f} tokens" for a in (policy.budget, policy.spent, needed)
            )
        else:
            key = "budget"
            limit, spent, worst = (
                f"${a.dollars:.4f}" for a in (policy.budget, policy.spent, needed)
            )
        whose = f"The budget of {policy.owner}" if policy.owner else "The run's budget"
        needs = f"the next request may take up to {worst}"
        super().__init__(f"{whose} is {limit}. {spent} of it is spent, and {needs}.")
        # The flag, or for an agent the setting, that would let it go on.
        self.remedy = (
            f'agents."{policy.owner}".{key}' if policy.owner else f"--{key.replace('_', '-')}"
        )


class Traffic:
    """What all the gates of one runtime share."""

    def __init__(self) -> None:
        self.providers: dict[str, Backpressure] = defaultdict(Backpressure)
        self._changed = asyncio.Event()

    async def change(self) -> None:
        await self._changed.wait()

    def announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


@dataclass
class _Ticket:
    reserved: Amount
    dollars: float | None
    provider: Backpressure
    used: Usage | None = None

    def settle(self, usage: Usage) -> None:
        self.used = usage
        if usage.output_tokens:
            self.provider.succeeded()

    def overloaded(self, wait: float) -> None:
        self.provider.overloaded(asyncio.get_running_loop().time() + wait)

    @property
    def charge(self) -> Amount:
        """What is not known to have been spared counts as spent."""
        used = self.used
        if used is None:
            return self.reserved
        amount = Amount.of(used)
        return (
            amount._replace(dollars=self.reserved.dollars)
            if used.cost is None and amount.tokens
            else amount
        )


@dataclass(frozen=True)
class StepGate:
    traffic: Traffic
    policies: Sequence[Policy]
    model: str
    deadline: Deadline
    on_charge: Callable[[Amount], None]
    """Told of each reservation before the request is sent, and of its correction afterwards."""

    @property
    def has_budget(self) -> bool:
        return any(policy.has_budget for policy in self.policies)

    @asynccontextmanager
    async def admit(self, worst: Usage | None) -> AsyncIterator[_Ticket]:
        provider = self.traffic.providers[self.model]
        with self.deadline.suspended():
            amount = await self._turn(worst, provider)
        ticket = _Ticket(
            amount, amount.dollars if worst is None and amount.dollars else None, provider
        )
        provider.in_flight += 1
        for policy in self.policies:
            policy.reserved = policy.reserved.plus(amount)
            policy.next_start = asyncio.get_running_loop().time() + policy.interval
        try:
            if self.has_budget:
                self.on_charge(amount)
            yield ticket
        finally:
            provider.in_flight -= 1
            for policy in self.policies:
                policy.reserved = policy.reserved.minus(amount)
                policy.spent = policy.spent.plus(ticket.charge)
            self.traffic.announce()
            if self.has_budget:
                self.on_charge(ticket.charge.minus(amount))

    async def _turn(self, worst: Usage | None, provider: Backpressure) -> Amount:
        """Returns when the request may go, with no await between the last check and the return."""
        while True:
            amount = Amount.of(worst) if worst else self._all_that_is_left()
            for policy in self.policies:
                if not policy.could_afford(amount):
                    raise OverBudget(policy, amount)
            starts = (provider.next_start, *(policy.next_start for policy in self.policies))
            delay = max(starts) - asyncio.get_running_loop().time()
            if delay > 0:
                await asyncio.sleep(delay)
            elif provider.has_room and all(policy.can_afford(amount) for policy in self.policies):
                return amount
            else:
                await self.traffic.change()

    def _all_that_is_left(self) -> Amount:
        left = min(policy.budget.dollars - policy.spent.dollars for policy in self.policies)
        return Amount(max(left, _LEAST_DOLLARS)) if left < math.inf else Amount()
