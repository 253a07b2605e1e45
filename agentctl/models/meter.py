"""The sum of what one step's requests used."""

from agentctl.core.model import Usage


class Meter:
    def __init__(self) -> None:
        # Until a request is served nothing is owed, whatever the model's price.
        self.total = Usage(cost=0.0)

    def add(self, usage: Usage) -> None:
        so_far = self.total
        self.total = Usage(
            so_far.input_tokens + usage.input_tokens,
            so_far.output_tokens + usage.output_tokens,
            None if so_far.cost is None or usage.cost is None else so_far.cost + usage.cost,
        )
