"""Tokens and cost of one step's requests."""

from pydantic_ai.messages import ModelResponse

from agentctl.core.model import Usage
from agentctl.core.settings import Price
from agentctl.models.backends.connection import Connection
from agentctl.models.refs import is_embedded

PRICED_TOKENS = 1_000_000


class Meter:
    def __init__(self, connection: Connection, price: Price | None) -> None:
        self._connection = connection
        self._price = price
        self._responses: list[ModelResponse] = []

    def add(self, response: ModelResponse) -> None:
        self._responses.append(response)

    def total(self) -> Usage:
        model = self._connection.model
        # With no response the cost is 0 only if the model has a price at all.
        nothing = ModelResponse(parts=[], model_name=model.model_name, provider_name=model.system)
        costs = [self._cost(response) for response in self._responses or [nothing]]
        return Usage(
            input_tokens=sum(response.usage.input_tokens for response in self._responses),
            output_tokens=sum(response.usage.output_tokens for response in self._responses),
            cost=None if None in costs else sum(cost or 0.0 for cost in costs),
        )

    def _cost(self, response: ModelResponse) -> float | None:
        usage, price = response.usage, self._price
        if price is None and is_embedded(self._connection.ref):
            return 0.0
        if usage.unmeasured_requests:
            return None
        if price is not None:
            spent = usage.input_tokens * price.input + usage.output_tokens * price.output
            return spent / PRICED_TOKENS
        try:
            return float(response.cost().total_price)
        except (LookupError, ValueError):
            return None
