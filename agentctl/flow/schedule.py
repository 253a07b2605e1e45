"""`@schedule("...")` as a cron expression."""

import re

from agentctl.core.duration import parse_duration

_NAMED = {"hour": "1h", "day": "1d", "week": "1w", "minute": "1m"}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_DAYS = "sun mon tue wed thu fri sat"
_FIELDS = (
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day of the month", 1, 31, ""),
    ("month", 1, 12, _MONTHS),
    ("day of the week", 0, 7, _DAYS),
)
_RANGE = re.compile(r"(?:\*|(\w{1,3})(?:-(\w{1,3}))?)(?:/[1-9][0-9]?)?", re.ASCII)


def to_cron(schedule: str) -> str:
    """Raises ValueError with the cause."""
    words = schedule.lower().split()
    if words[:1] == ["every"]:
        interval = " ".join(words[1:])
        return _every(parse_duration(_NAMED.get(interval, interval)))
    if len(words) != len(_FIELDS):
        raise ValueError("it is neither five cron fields nor `every` and an interval")
    for word, (name, low, high, names) in zip(words, _FIELDS, strict=True):
        for part in word.split(","):
            found = _RANGE.fullmatch(part)
            if not found or not all(
                end in names.split() or (end.isdigit() and low <= int(end) <= high)
                for end in filter(None, found.groups())
            ):
                raise ValueError(f"{word!r} is no {name} ({low} to {high})")
    return " ".join(words)


def _every(seconds: float | None) -> str:
    minutes = (seconds or 0) / 60
    hours = minutes / 60
    if minutes.is_integer() and 0 < minutes < 60 and 60 % minutes == 0:
        return f"*/{minutes:.0f} * * * *"
    if hours.is_integer() and 0 < hours < 24 and 24 % hours == 0:
        return f"0 */{hours:.0f} * * *"
    if hours in (24, 24 * 7):
        return "0 0 * * *" if hours == 24 else "0 0 * * 0"
    raise ValueError("cron can only repeat at an even part of an hour or a day, daily or weekly")
