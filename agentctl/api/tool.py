"""A function in the three forms that LangChain-style programs call a tool in."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Generic, ParamSpec, TypeVar

from agentctl.core.errors import InvalidInput

P = ParamSpec("P")
R = TypeVar("R")

# ABI-Core's names for the same arguments.
_ALIASES = {
    "task_description": "task",
    "max_agents": "limit",
    "agent_card": "card",
    "agent_card_dict": "card",
    "name": "agent_name",
}


class Tool(Generic[P, R]):
    """Callable directly, with `invoke(x)` and with `await ainvoke(x)`.

    `x` is the first argument, or a dict of all of them, or such a dict as JSON text.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._function: Callable[..., R] = function
        self.__signature__ = inspect.signature(function)
        self.name = self.__name__ = function.__name__
        self.description = self.__doc__ = inspect.getdoc(function) or ""

    def __repr__(self) -> str:
        return f"<Tool {self.name}{self.__signature__}>"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if len(args) == 1 and not kwargs:
            return self.invoke(args[0])
        return self._call(args, kwargs)

    def invoke(self, input: object, config: object = None) -> R:
        """The names are LangChain's, whose callers also pass a `config`. It has no use here."""
        x = input
        if isinstance(x, str) and x.lstrip().startswith("{"):
            with suppress(ValueError):  # Then it is a query that starts with a brace.
                parsed = json.loads(x)
                x = parsed if self._names_arguments(parsed) or self._takes_card else x
        if isinstance(x, Mapping) and (self._names_arguments(x) or not self._takes_card):
            return self._call((), x)
        return self._call((x,), {})

    async def ainvoke(self, input: object, config: object = None) -> R:
        import asyncio

        return await asyncio.to_thread(self.invoke, input)

    @property
    def _takes_card(self) -> bool:
        return "card" in self.__signature__.parameters

    def _names_arguments(self, given: Mapping[str, Any]) -> bool:
        first = next(iter(self.__signature__.parameters))
        return any(self._own_name(key) == first for key in given)

    def _own_name(self, key: str) -> str:
        return key if key in self.__signature__.parameters else _ALIASES.get(key, key)

    def _call(self, args: tuple[object, ...], kwargs: Mapping[str, Any]) -> R:
        named = {self._own_name(key): value for key, value in kwargs.items()}
        try:
            self.__signature__.bind(*args, **named)
        except TypeError as error:
            takes = ", ".join(self.__signature__.parameters)
            raise InvalidInput(f"{self.name}: {error}.", f"It takes: {takes}.") from None
        return self._function(*args, **named)
