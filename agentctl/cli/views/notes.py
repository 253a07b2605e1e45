"""Notes on many agents, each said once."""

from collections import defaultdict
from collections.abc import Iterable

from agentctl.cli import output

_NAMES_SHOWN = 3


def show_notes(notes: Iterable[tuple[str, list[str]]]) -> None:
    """Takes each agent's name with its notes."""
    names_by_note = defaultdict(list)
    for name, own in notes:
        for note in own:
            names_by_note[note].append(name)
    for note, names in names_by_note.items():
        more = len(names) - _NAMES_SHOWN
        who = ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
        output.note(f"{who}: {note}")
