"""A flow's `@schedule` lines as one Temporal schedule."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import tzlocal
from temporalio import client as temporal
from temporalio.service import RPCError, RPCStatusCode

from agentctl.core.errors import InvalidInput
from agentctl.flow.schedule import Calendar, calendars_of, interval_of
from agentctl.journal.links import SCHEDULED
from agentctl.runs.project import Project
from agentctl.temporal.jobs import ORIGIN, origin_of
from agentctl.temporal.messages import PAYLOAD_BYTES, WORKFLOW, Job, Start, size_of

OVERLAPS = {
    "skip": temporal.ScheduleOverlapPolicy.SKIP,
    "queue": temporal.ScheduleOverlapPolicy.BUFFER_ONE,
    "replace": temporal.ScheduleOverlapPolicy.CANCEL_OTHER,
    "allow": temporal.ScheduleOverlapPolicy.ALLOW_ALL,
}
# Temporal's own is a year: the end of an outage would start every run that it had missed.
_CATCH_UP = timedelta(hours=1)
_LONGEST_INTERVAL = timedelta(days=3650)
_FLOW = "agentctl.flow"
_TIMES_SHOWN = 3


@dataclass(frozen=True)
class Name:
    id: str
    is_chosen: bool
    """By the user, who then may mean a schedule that another workspace has made."""


@dataclass(frozen=True)
class Placed:
    is_new: bool
    is_paused: bool
    next_times: list[datetime]


def workflow_prefix(project: Project) -> str:
    """By this the server can pick out a workspace's scheduled runs. It cannot search memos."""
    return f"{SCHEDULED}{origin_of(project)}-"


def time_zone(name: str | None) -> ZoneInfo:
    hint = "Give --timezone a name such as Europe/Berlin or UTC."
    try:
        return ZoneInfo(name or tzlocal.get_localzone_name() or "")
    except (LookupError, ValueError, OSError):
        message = f"{name!r} is no time zone." if name else "This machine's time zone has no name."
        raise InvalidInput(message, hint) from None


def spec_of(lines: Sequence[str], zone: ZoneInfo) -> temporal.ScheduleSpec:
    """Calendars, since Temporal reads some cron lines otherwise than cron does."""
    calendars: list[Calendar] = []
    intervals = []
    for line in lines:
        try:
            if (seconds := interval_of(line)) is None:
                calendars += calendars_of(line)
            elif round(seconds, 6) % 1 or not 1 <= seconds <= _LONGEST_INTERVAL.total_seconds():
                raise ValueError("an interval is whole seconds, from one second to ten years")
            else:
                intervals.append(temporal.ScheduleIntervalSpec(timedelta(seconds=round(seconds))))
        except ValueError as error:
            message = f"There is no Temporal schedule for {line!r}: {error}."
            raise InvalidInput(message, "Change the flow's @schedule.") from None
    return temporal.ScheduleSpec(
        calendars=[*map(_calendar_spec, calendars)], intervals=intervals, time_zone_name=zone.key
    )


def _calendar_spec(calendar: Calendar) -> temporal.ScheduleCalendarSpec:
    minute, hour, day, month, weekday = ([*map(temporal.ScheduleRange, f)] for f in calendar)
    return temporal.ScheduleCalendarSpec(
        minute=minute, hour=hour, day_of_month=day, month=month, day_of_week=weekday
    )


def schedule_of(
    project: Project, name: Name, job: Job, queue: str, zone: ZoneInfo, overlap: str
) -> temporal.Schedule:
    if (size := size_of(job)) > PAYLOAD_BYTES:
        raise InvalidInput(
            f"The flow and its agents are {size / 1e6:.1f} MB. A schedule holds them in one "
            f"Temporal payload, which has room for {PAYLOAD_BYTES / 1e6} MB.",
            "Pass large data as a file, or have cron call `agentctl run --temporal --detach`.",
        )
    action = temporal.ScheduleActionStartWorkflow(
        WORKFLOW,
        Start(job=job),
        id=workflow_prefix(project) + name.id,
        task_queue=queue,
        memo={ORIGIN: origin_of(project), _FLOW: job.plan.file},
        static_summary=job.plan.file[:200],
    )
    policy = temporal.SchedulePolicy(overlap=OVERLAPS[overlap], catchup_window=_CATCH_UP)
    return temporal.Schedule(action, spec_of(job.plan.schedules, zone), policy)


async def place(
    project: Project, client: temporal.Client, name: Name, flow: str, schedule: temporal.Schedule
) -> Placed:
    def updated(old: temporal.ScheduleUpdateInput) -> temporal.ScheduleUpdate:
        _require_ours(project, name, old.description, flow)
        schedule.state = old.description.schedule.state  # A paused one stays paused.
        return temporal.ScheduleUpdate(schedule)

    handle, is_new = client.get_schedule_handle(name.id), True
    try:
        await client.create_schedule(name.id, schedule)
    except temporal.ScheduleAlreadyRunningError:
        is_new = False
        await handle.update(updated)
    now = await handle.describe()
    return Placed(is_new, now.schedule.state.paused, [*now.info.next_action_times[:_TIMES_SHOWN]])


async def remove(project: Project, client: temporal.Client, name: Name, flow: str | None) -> None:
    """`flow` is None when its file is gone. Runs that have started go on."""
    handle = client.get_schedule_handle(name.id)
    try:
        _require_ours(project, name, await handle.describe(), flow)
        await handle.delete()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        hint = "`temporal schedule list` shows them, and --id names one."
        raise InvalidInput(f"There is no schedule {name.id}.", hint) from None


def _require_ours(
    project: Project, name: Name, found: temporal.ScheduleDescription, flow: str | None
) -> None:
    started = found.raw_description.schedule.action.start_workflow
    if started.workflow_type.name != WORKFLOW:
        raise InvalidInput(f"The schedule {name.id} is not agentctl's.", "Give another --id.")
    memo = {key: msgspec.json.decode(value.data) for key, value in started.memo.fields.items()}
    is_from_here = memo.get(ORIGIN) == origin_of(project)
    if not name.is_chosen and not (is_from_here and flow in (None, memo.get(_FLOW))):
        where = "" if is_from_here else " of another workspace"
        raise InvalidInput(
            f"The schedule {name.id} runs {memo.get(_FLOW)}{where}.",
            f"If you mean that one, add --id {name.id}; else give another --id.",
        )
