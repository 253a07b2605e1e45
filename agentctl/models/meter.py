"""The sum of what one step's requests used."""

from agentctl.core.model import Usage


class Meter:
    def __init__(self) -> None:
        # Until a request is served nothing is owed, whatever the model's price.
        self.total = Usage(cost=0.0)

    def add(self, usage: Usage) -> None:
        self.total = Usage.total([self.total, usage])
