"""The activities: an attempt at a step under heartbeats, and the choice of an agent."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from temporalio import activity

from agentctl.core import events
from agentctl.core.errors import AgentctlError
from agentctl.core.events import Event, Notice, Outcome, StepFinished, StepStarted, StepWaits
from agentctl.core.settings import Settings
from agentctl.temporal import messages
from agentctl.temporal.attempt import Attempt
from agentctl.temporal.messages import PAYLOAD_BYTES, Casting, Errand, Notes, Report, size_of
from agentctl.temporal.workshop import Workshop

T = TypeVar("T")

# Progress is sent as soon as it is seen. A stop reaches a step with the answer to a heartbeat.
LOOK_SECONDS = 0.2
_BEAT_SECONDS = 1.0
_KEPT_CHARACTERS = 2000
_BEGINS_AGAIN = "A step's turns were too large for a heartbeat, so its attempt begins again."


class Activities:
    def __init__(self, workshop: Workshop, tell: Callable[[Errand, Report], None]) -> None:
        self._workshop = workshop
        self._tell = tell

    @property
    def every(self) -> list[Callable[..., Any]]:
        return [self.step, self.choose, self.note]

    @activity.defn(name=messages.STEP)
    async def step(self, errand: Errand) -> Report:
        lost = _last_heartbeat()
        if lost.events and isinstance(lost.events[-1], StepFinished):
            return _fitted(lost, errand)  # It had finished, and only its report was lost.
        if activity.info().attempt > 1:
            text = f"Step {errand.request.key} lost its worker, and goes on on another."
            lost.events.append(Notice(text, warning=True, time=time.time()))
        attempt = Attempt(self._workshop, errand, lost.events)
        try:
            await _beating(attempt.make(), attempt.report, errand.heartbeat_bytes)
        except asyncio.CancelledError:
            details = activity.cancellation_details()
            if not (details and details.cancel_requested):
                # The worker is shutting down, and another goes on from here.
                _beat(attempt.report, errand.heartbeat_bytes)
                raise
        report = _fitted(attempt.report, errand)
        self._tell(errand, report)
        return report

    @activity.defn(name=messages.CHOICE)
    async def choose(self, casting: Casting) -> Report:
        try:
            return await _beating(asyncio.to_thread(self._search, casting), Report())
        except AgentctlError as error:
            return Report(halt=str(error))

    @activity.defn(name=messages.NOTE)
    async def note(self, notes: Notes) -> Notes:
        return notes

    def _search(self, casting: Casting) -> Report:
        from agentctl.runs.search.finder import Finder

        project = self._workshop.project_for(Settings())
        try:
            [found] = Finder(project, casting.library).search([casting.task], 1)
        finally:
            project.close()
        for best in found:
            place = casting.library.index(best.agent)
            return Report(choice=(place, round(best.score, 3), best.weak))
        return Report(choice=(0, 0.0, True))


async def _beating(work: Awaitable[T], report: Report, room: int = PAYLOAD_BYTES) -> T:
    async def beat() -> None:
        sent, sent_at = 0, time.monotonic()
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if len(report.events) != sent or time.monotonic() - sent_at >= _BEAT_SECONDS:
                sent, sent_at = len(report.events), time.monotonic()
                _beat(report, room)

    beating = asyncio.create_task(beat())
    try:
        return await work
    finally:
        beating.cancel()


def _beat(report: Report, room: int) -> None:
    """Says how far the step has got, so that another worker can go on from there."""
    kept = [_without_prompt(event) for event in report.events]
    beat = Report(events=kept, text=report.text, halt=report.halt)
    if size_of(beat) > room:
        # What has been spent must still be known. The notice is read only if the worker is lost.
        beat.events = [each for each in kept if isinstance(each, StepStarted | events.Charged)]
        beat.events.append(Notice(_BEGINS_AGAIN, warning=True, time=time.time()))
    activity.heartbeat(beat)


def _last_heartbeat() -> Report:
    details = activity.info().heartbeat_details
    return msgspec.convert(details[0], Report) if details else Report()


def _fitted(report: Report, errand: Errand) -> Report:
    """The log gives way first. An answer that does not fit by itself fails its step."""
    report.text = ""
    if report.shortfall and all(isinstance(e, StepStarted | StepWaits) for e in report.events):
        report.events = []  # It has only come back for a larger share.
    if (size := size_of(report)) <= PAYLOAD_BYTES:
        return report
    request, last = errand.request, report.events[-1] if report.events else None
    what = f"the result of step {request.key} ({request.label})"
    report.events = [short for each in report.events if (short := _shortened(each))]
    if not isinstance(last, StepFinished):
        kept: list[Event] = [each for each in report.events if isinstance(each, events.Charged)]
        return Report(events=kept, halt=messages.too_large(what, size))
    last.restart = True
    if (size := size_of(report)) > PAYLOAD_BYTES:
        report.halt = messages.too_large(what, size)
        last.outcome, last.final = Outcome("failed", error=report.halt), False
    return report


def _shortened(event: Event) -> Event | None:
    match event:
        case events.ToolCalled():
            arguments = {name: _cut(str(value)) for name, value in event.arguments.items()}
            return msgspec.structs.replace(event, arguments=arguments, result=_cut(event.result))
        case events.TurnFinished() | events.ToolIntended():
            return None
    return _without_prompt(event)


def _without_prompt(event: Event) -> Event:
    if isinstance(event, StepStarted):
        return msgspec.structs.replace(event, prompt=_cut(event.prompt))
    return event


def _cut(text: str) -> str:
    return text if len(text) <= _KEPT_CHARACTERS else f"{text[:_KEPT_CHARACTERS]}\n[cut]"
