"""Tells a slip of the fingers from a different word."""

from collections.abc import Iterable

from rapidfuzz.distance import OSA


def slip_for(word: str, names: Iterable[str]) -> str | None:
    """The one name that `word` is a keystroke away from, or two for a long one, in any case."""
    allowed = 0 if len(word) < 3 else 1 if len(word) < 9 else 2
    distances = {name: OSA.distance(word, name, processor=str.casefold) for name in names}
    least = min(distances.values())
    closest = [name for name, distance in distances.items() if distance == least]
    return closest[0] if least <= allowed and len(closest) == 1 else None
