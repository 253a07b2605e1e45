"""Copies a workflow's events from its history into the journal, where every command reads them."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import msgspec
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowExecutionDescription, WorkflowHandle

from agentctl.core.events import Event, RunEnded, StepStarted, StepText, StepWaits
from agentctl.journal.links import Link
from agentctl.runs.person import Permission, Query
from agentctl.runs.project import Project
from agentctl.temporal.messages import Notes, Report

Handle = WorkflowHandle[object, object]

# The ways in which a workflow is ended from outside, or ends.
_CLOSINGS = ("completed", "failed", "canceled", "terminated", "timed_out")


@dataclass
class News:
    position: int
    events: list[Event]
    heard: list[str] = field(default_factory=list)
    inquiry: Permission | Query | None = None
    closes: bool = False


async def mirrored(
    project: Project, link: Link, handle: Handle, *, wait: bool
) -> AsyncIterator[News]:
    """All that the history tells, each piece once it is in the journal."""
    has_ended = False
    async for entry in handle.fetch_history_events(wait_new_event=wait):
        news = _read(entry, has_ended)
        if news.events or news.closes:
            last = news.events[-1] if news.events else None
            has_ended |= isinstance(last, RunEnded) and last.status != "paused"
            if news.position > link.position:
                project.journal.links.append(link, news.position, news.events, closes=news.closes)
        if news.events or news.closes or news.inquiry:
            yield news


def _read(entry: HistoryEvent, has_ended: bool) -> News:
    position, kind = entry.event_id, entry.WhichOneof("attributes") or ""
    attributes = getattr(entry, kind)
    if kind == "activity_task_completed_event_attributes":
        report = msgspec.json.decode(attributes.result.payloads[0].data, type=Report)
        return News(position, report.events, inquiry=report.permission or report.query)
    if kind == "marker_recorded_event_attributes" and attributes.details["result"].payloads:
        notes = msgspec.json.decode(attributes.details["result"].payloads[0].data, type=Notes)
        return News(position, notes.events, notes.heard)
    how = kind.removeprefix("workflow_execution_").removesuffix("_event_attributes")
    if how not in _CLOSINGS:
        return News(position, [])
    reason = attributes.failure.message if how == "failed" else getattr(attributes, "reason", "")
    error = f"Its workflow in Temporal was ended ({how.replace('_', ' ')}). {reason}".strip()
    ended = RunEnded("interrupted", error, time=entry.event_time.ToMicroseconds() / 1e6)
    return News(position, [] if has_ended else [ended], closes=True)


def under_way(description: WorkflowExecutionDescription) -> list[Event]:
    """What heartbeats tell of the steps that have not reported yet."""
    found: list[Event] = []
    for pending in description.raw_description.pending_activities:
        key = pending.activity_id
        for payload in pending.heartbeat_details.payloads[:1]:
            beat = msgspec.json.decode(payload.data, type=Report)
            found += [each for each in beat.events if isinstance(each, StepStarted | StepWaits)]
            found += [StepText(key, beat.text)] if beat.text else []
    return found
