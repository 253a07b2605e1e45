"""Which events must survive a power cut by the time that they are journalled.

Every event is committed at once, so other processes see it and `kill -9` loses nothing. The log is
written in order, so one that is not synced reaches the disk with the next that is.
"""

from agentctl.core import events
from agentctl.core.events import Event


def needs_sync(event: Event) -> bool:
    """False only where a resume does the same with the event as without it."""
    if isinstance(event, events.StepStarted):
        # A model of ours changes nothing but through tools, whose intents are synced.
        return event.purpose == "command" or event.delegated
    return not isinstance(event, events.StepWaits | events.Notice | events.Decided)
