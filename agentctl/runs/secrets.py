"""Keeps secret values out of all that is stored or shown, in a way that a resume can undo."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from agentctl.models.refs import PROVIDERS

T = TypeVar("T")

_TEXT_FIELDS = frozenset(
    (
        *("prompt", "label", "text", "question", "error", "output", "reason"),
        *("result", "arguments", "reply", "evidence", "memo", "rule"),
    )
)
# A local server takes any word for a key, and hiding `ollama` everywhere would garble answers.
_SHORTEST_KEY = 12


def placeholder(name: str) -> str:
    return f"<secret:{name}>"


class Secrets:
    def __init__(self, parameters: Mapping[str, str], env: Mapping[str, str]) -> None:
        keys = (name for provider in PROVIDERS.values() for name in provider.key_variables)
        values = {name: env[name] for name in keys if len(env.get(name, "")) >= _SHORTEST_KEY}
        self._values = {placeholder(n): v for n, v in (values | dict(parameters)).items() if v}
        self._placeholders = {value: mark for mark, value in self._values.items()}
        self._secret = _any_of(self._placeholders)
        self._mark = _any_of(self._values)
        self.longest = max(map(len, self._placeholders), default=0)

    def hide(self, text: str) -> str:
        return self._secret.sub(lambda found: self._placeholders[found[0]], text)

    def reveal(self, text: str) -> str:
        return self._mark.sub(lambda found: self._values[found[0]], text)

    def hidden(self, struct: T) -> T:
        """An event, or a part of one, with its texts hidden."""
        return self._rewrite(struct, self.hide) if self._values else struct

    def revealed(self, struct: T) -> T:
        return self._rewrite(struct, self.reveal) if self._values else struct

    def _rewrite(self, value: Any, change: Callable[[str], str]) -> Any:
        match value:
            case str():
                return change(value)
            case dict():
                return {key: self._rewrite(item, change) for key, item in value.items()}
            case list():
                return [self._rewrite(item, change) for item in value]
            case msgspec.Struct():
                fields = msgspec.structs.asdict(value)
                texts = {
                    name: self._rewrite(item, change)
                    for name, item in fields.items()
                    if name in _TEXT_FIELDS or isinstance(item, msgspec.Struct)
                }
                return msgspec.structs.replace(value, **texts)
        return value


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")
