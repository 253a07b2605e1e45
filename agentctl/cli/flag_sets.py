"""Gives a command a whole set of flags, which it reads from its context."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_args

Command = Callable[..., None]


def takes(*sets: Mapping[str, Any]) -> Callable[[Command], Command]:
    """A set maps names to `Annotated` options. Each is off, or None, unless it is given."""
    flags = {name: flag for each in sets for name, flag in each.items()}
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if get_args(flag)[0] is bool else None,
            annotation=flag,
        )
        for name, flag in flags.items()
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def call(*given: Any, **named: Any) -> None:
            command(*given, **{name: value for name, value in named.items() if name not in flags})

        signature = inspect.signature(command)
        vars(call)["__signature__"] = signature.replace(
            parameters=[*signature.parameters.values(), *added]
        )
        call.__annotations__ = command.__annotations__ | flags
        return call

    return decorate
