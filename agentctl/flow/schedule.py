"""`@schedule("...")`: a cron expression, or `every` and an interval."""

import re

from agentctl.core.duration import parse_duration

_UNIT = re.compile(r"([0-9.]*) ?(second|minute|hour|day|week)s?")
_NICKNAMES = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
}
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


def read_schedule(written: str) -> str:
    """Five cron fields, or `every` and a duration. Raises ValueError with the cause."""
    words = written.lower().split()
    if len(words) == 1 and words[0].removeprefix("@") in _NICKNAMES:
        return _NICKNAMES[words[0].removeprefix("@")]
    if words[:1] == ["every"]:
        interval = " ".join(words[1:])
        if spelt := _UNIT.fullmatch(interval):
            interval = f"{spelt[1] or 1}{spelt[2][0]}"
        if not parse_duration(interval):
            raise ValueError(f"{interval!r} is no length of time")
        return f"every {interval}"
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


def to_cron(schedule: str) -> str:
    """Takes what `read_schedule` gives. Raises ValueError for an interval that cron lacks."""
    if not schedule.startswith("every "):
        return schedule
    minutes = (parse_duration(schedule.removeprefix("every ")) or 0) / 60
    hours = minutes / 60
    if minutes.is_integer() and 0 < minutes < 60 and 60 % minutes == 0:
        return f"*/{minutes:.0f} * * * *"
    if hours.is_integer() and 0 < hours < 24 and 24 % hours == 0:
        return f"0 */{hours:.0f} * * *"
    if hours in (24, 24 * 7):
        return "0 0 * * *" if hours == 24 else "0 0 * * 0"
    raise ValueError("cron can only repeat at an even part of an hour or a day, daily or weekly")
