"""Finds the name that a written one is a slip of the keys for."""

from collections.abc import Collection

from agentctl.core.text import nearest

# Any two names of one or two letters are an edit or two apart.
_SHORTEST_COMPARED = 3


def meant_name(written: str, names: Collection[str], cutoff: int) -> str | None:
    """One edit away, a swap of neighbours included, or else alike by `cutoff` in a hundred."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    one_edit_away = process.extract(
        written, sorted(names), scorer=OSA.distance, processor=str.casefold, score_cutoff=1
    )
    for name, _, _ in one_edit_away:
        if max(len(name), len(written)) >= _SHORTEST_COMPARED or name == written[::-1]:
            return name
    return next(iter(nearest(written, names, 1, cutoff)), None)
