"""Admits requests to models within the rate limits, the provider's capacity and every budget."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

import msgspec

from agentctl.core.errors import BudgetExceeded
from agentctl.core.model import Usage
from agentctl.runtime.deadline import Deadline
from agentctl.runtime.policy import RECHECK_SECONDS, Amount, Backpressure, Policy
from agentctl.runtime.workflow import Member

# Below this, what is left of a budget buys no answer from a back end that spends it by itself.
_MIN_DOLLARS = 0.0001
# Of what is free in a budget, the share that one request may reserve for a longer answer. The
# rest is room for other lanes.
_EXTRA_SHARE = 0.25


class RateLimitState:
    """What gates share: each provider's backpressure, and the queues of waiting requests."""

    def __init__(self) -> None:
        self.providers: dict[str, Backpressure] = defaultdict(Backpressure)
        self._changed = asyncio.Event()
        self._queues: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    def queue(self, model: str, policies: Sequence[Policy]) -> asyncio.Lock:
        """Requests under the same limits wait in line, so that a change wakes only the first."""
        return self._queues.setdefault((model, *policies), asyncio.Lock())

    async def wait_for_change(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()

    def notify_change(self) -> None:
        self._changed.set()
        self._changed.clear()


class _Reservation(msgspec.Struct):
    reserved: Amount
    dollars: float | None
    provider: Backpressure
    extra_output_tokens: int = 0
    used: Usage | None = None

    def settle(self, usage: Usage) -> None:
        self.used = usage
        if usage.output_tokens:
            self.provider.succeeded()

    def overloaded(self, wait: float) -> None:
        self.provider.overloaded(asyncio.get_running_loop().time() + wait)

    @property
    def charge(self) -> Amount:
        """What to charge: the usage if it is known, else all that was reserved."""
        used = self.used
        if used is None:
            return self.reserved
        amount = Amount.from_usage(used)
        return (
            amount._replace(dollars=self.reserved.dollars)
            if used.cost is None and amount.tokens
            else amount
        )


class RequestGate(msgspec.Struct):
    """The `Gate` of one call. It reserves a request's worst cost before the request is sent."""

    rate_limits: RateLimitState
    policies: Sequence[Policy]
    model: str
    deadline: Deadline
    on_charge: Callable[[Amount], None] = lambda amount: None
    """Told of each reservation before the request is sent, and of its correction afterwards."""
    check: Callable[[], None] = lambda: None
    """Raises if nothing more may be sent: the key was refused, or the quota is used up."""
    payers: Sequence[Member] = ()
    """Each request counts in their usage, and against their budgets."""
    warn: Callable[[str], None] = lambda text: None
    """Told when a request has cost more than its reservation, and a budget had no room for that."""
    on_wait: Callable[[str], None] = lambda cause: None
    """As `Request.on_wait`."""
    _budgets: list[Policy] = []

    def __post_init__(self) -> None:
        self._budgets = [*dict.fromkeys([*self.policies, *(payer.policy for payer in self.payers)])]

    @property
    def has_budget(self) -> bool:
        return any(policy.has_budget for policy in self._budgets)

    @property
    def attempts(self) -> int | None:
        return next((policy.attempts for policy in self.policies if policy.attempts), None)

    async def back_off(self, seconds: float) -> None:
        with self.deadline.suspended():
            await asyncio.sleep(seconds)

    @asynccontextmanager
    async def admit(
        self, worst: Usage | None, extra: Usage | None = None
    ) -> AsyncIterator[_Reservation]:
        provider = self.rate_limits.providers[self.model]
        amount, extra_tokens = self._needed(worst), 0
        if self._delay(amount, provider) is not None:
            amount = await self._wait_until_allowed(worst, provider)
        if extra and extra.output_tokens:
            spared = self._spared(amount, extra)
            amount, extra_tokens = amount.plus(spared), int(spared.tokens)
        dollars = amount.dollars if worst is None and amount.dollars else None
        reservation = _Reservation(amount, dollars, provider, extra_tokens)
        provider.in_flight += 1
        for policy in self._budgets:
            policy.reserved = policy.reserved.plus(amount)
        now = asyncio.get_running_loop().time()
        for policy in self.policies:
            policy.last_start = now
        is_charged = self.has_budget
        try:
            if is_charged:
                self.on_charge(amount)
            yield reservation
        finally:
            provider.in_flight -= 1
            used, charge = reservation.used or Usage(), reservation.charge
            for payer in self.payers:
                payer.spend(used.input_tokens, used.output_tokens, used.cost)
            for policy in self._budgets:
                policy.reserved = policy.reserved.minus(amount)
                policy.spent = policy.spent.plus(charge)
            self.rate_limits.notify_change()
            if is_charged:
                self.on_charge(charge.minus(amount))
                self._warn_of_overrun(amount, charge)

    def _spared(self, needed: Amount, extra: Usage) -> Amount:
        """The part of `extra` that every budget can spare on top of `needed`."""
        tokens = float(extra.output_tokens)
        price = (extra.cost or 0.0) / tokens
        for policy in self._budgets:
            free = policy.budget.minus(policy.spent).minus(policy.reserved).minus(needed)
            affordable = min(free.tokens, free.dollars / price if price else math.inf)
            tokens = min(tokens, affordable * _EXTRA_SHARE)
        whole_tokens = max(int(tokens), 0)
        return Amount(whole_tokens * price, whole_tokens)

    def _warn_of_overrun(self, reserved: Amount, charge: Amount) -> None:
        # On Temporal a policy holds only a share of the budget, so the overrun is not certain.
        claimed = [(policy.spent.plus(policy.reserved), policy.budget) for policy in self._budgets]
        if charge.tokens > reserved.tokens and any(a.tokens > b.tokens for a, b in claimed):
            took, expected = (f"{amount.tokens:,.0f} tokens" for amount in (charge, reserved))
        elif charge.dollars > reserved.dollars and any(a.dollars > b.dollars for a, b in claimed):
            took, expected = (f"${amount.dollars:.4f}" for amount in (charge, reserved))
        else:
            return
        self.warn(
            f"The budget may be exceeded: a request to {self.model} took {took}, with {expected} "
            "reserved. Images, PDFs and web searches can only be estimated, and a server may "
            "ignore the cap on output."
        )

    async def _wait_until_allowed(self, worst: Usage | None, provider: Backpressure) -> Amount:
        """Returns when the request may go, with no await between the last check and the return."""
        self.on_wait(self._cause_of_delay(provider))
        with self.deadline.suspended():
            async with self.rate_limits.queue(self.model, self._budgets):
                while (delay := self._delay(amount := self._needed(worst), provider)) is not None:
                    await (
                        asyncio.sleep(delay)
                        if delay
                        else self.rate_limits.wait_for_change(RECHECK_SECONDS)
                    )
        self.on_wait("")
        return amount

    def _cause_of_delay(self, provider: Backpressure) -> str:
        now = asyncio.get_running_loop().time()
        if provider.next_start > now or not provider.has_room:
            return f"{self.model} to take more requests, after a rate limit or a server error"
        if any(policy.next_start > now for policy in self.policies):
            return "its turn under the rate limit"
        return "other requests to end, since the budget is reserved for them"

    def _delay(self, amount: Amount, provider: Backpressure) -> float | None:
        """Seconds to wait. None means go now, and 0 means wait for another request to end."""
        self.check()
        budgets = [policy for policy in self._budgets if policy.has_budget]
        for policy in budgets:
            if not policy.could_afford(amount):
                raise budget_error(policy, amount)
        starts = (provider.next_start, *(policy.next_start for policy in self.policies))
        if (delay := max(starts) - asyncio.get_running_loop().time()) > 0:
            return min(delay, RECHECK_SECONDS)
        fits = provider.has_room and all(policy.can_afford(amount) for policy in budgets)
        return None if fits else 0

    def _needed(self, worst: Usage | None) -> Amount:
        """What to reserve. A request with no known worst case takes all that is left."""
        if worst:
            return Amount.from_usage(worst)
        left = min(policy.budget.dollars - policy.spent.dollars for policy in self._budgets)
        return Amount(max(left, _MIN_DOLLARS)) if left < math.inf else Amount()


def budget_error(policy: Policy, needed: Amount) -> BudgetExceeded:
    amounts = (policy.budget, policy.spent, needed)
    if policy.spent.tokens + needed.tokens > policy.budget.tokens:
        key, (limit, spent, worst) = "token_budget", (f"{a.tokens:,.0f} tokens" for a in amounts)
    else:
        key, (limit, spent, worst) = "budget", (f"${a.dollars:.4f}" for a in amounts)
    owner = f"The budget of {policy.owner}" if policy.owner else "The budget"
    return BudgetExceeded(
        f"{owner} is {limit}. {spent} of it is spent, and the next request may take up to {worst}"
        " (its input, estimated high, plus its cap on output).",
        f'agents."{policy.owner}".{key}' if policy.owner else f"--{key.replace('_', '-')}",
        needed,
    )
