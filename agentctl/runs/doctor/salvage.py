"""Reads what it can from the text of a registry that is not JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_OBJECT = re.compile(r"""["'“]([^"'“”\n]+)["'”]\s*:\s*(?=\{)""")
_PAIR = re.compile(r"""(\w+)["'”]?\s*:\s*(?:(\d{1,18})\b|["'“]([^"'”\n]*)["'”])""")


def salvage(text: str) -> dict[str, dict[str, Any]]:
    """Objects by name. Of two with one name, as after a merge, the higher count and later use."""
    found: dict[str, dict[str, Any]] = {}
    for name, pairs in _objects(text):
        entry = found.setdefault(name, {})
        for key, value in pairs:
            if key == "usageCount":
                if re.fullmatch(r"[0-9]{1,18}", str(value)):
                    entry[key] = max(int(value), entry.get(key, 0))
            elif key in ("lastUsed", "created"):
                if isinstance(value, str):
                    entry[key] = (max if key == "lastUsed" else min)(value, entry.get(key, value))
            else:
                entry[key] = value
    return found


def _objects(text: str) -> Iterator[tuple[str, list[tuple[str, Any]]]]:
    position = 0
    while opening := _OBJECT.search(text, position):
        following = _OBJECT.search(text, opening.end())
        position = following.start() if following else len(text)
        # The known keys are taken from the text too, since JSON would keep one of a repeated key.
        pairs = [
            (key, number or word)
            for key, number, word in _PAIR.findall(text, opening.end(), position)
            if key in ("usageCount", "lastUsed", "created")
        ]
        with suppress(ValueError, RecursionError):
            whole, position = json.JSONDecoder(parse_constant=str).raw_decode(text, opening.end())
            pairs += whole.items()
        yield opening[1], pairs
