"""Whether an agent could answer now, from a real probe that spends no tokens."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any, Literal

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.models.presence import check_presence
from agentctl.models.remote.channel import Channel
from agentctl.models.remote.failures import Fault, Outage
from agentctl.models.remote.pulse import take_pulse
from agentctl.runs.choices import model_for
from agentctl.runs.project import Project
from agentctl.runs.remote.access import key_of

PROBE_SECONDS = 5.0
_AT_ONCE = 64

Status = Literal["healthy", "not_found", "expired"] | Fault


@dataclass(frozen=True)
class Health:
    agent: str
    status: Status
    response_time_ms: float | None
    """How long the probe took; None if there was nothing to probe."""
    detail: str

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def check_health(
    project: Project, name: str, seconds: float = PROBE_SECONDS, model: str | None = None
) -> Health:
    """Of the agent of exactly that name. That there is none is a status too, not an error.

    `model` is one that calls are forced to use.
    """
    catalog = project.catalog()
    try:
        agent = project.resolve(name, catalog).agent
    except InvalidInput as error:
        status: Status = "unhealthy"
        if isinstance(error, AgentNotFound) and not error.broken_file:
            status = "expired" if catalog.registrations.lapsed(error.name) else "not_found"
        return Health(name, status, None, _in_one_line(error))
    return asyncio.run(_probe(project, name, agent, seconds, model))


def check_remotes(project: Project, seconds: float = PROBE_SECONDS) -> list[Health]:
    """Every registered agent, side by side."""
    registered, slots = project.catalog().registrations.contents, asyncio.Semaphore(_AT_ONCE)

    async def one(agent: AgentSpec) -> Health:
        async with slots:
            return await _probe(project, agent.name, agent, seconds)

    async def every() -> list[Health]:
        return await asyncio.gather(*(one(agent) for [agent] in registered.agents.values()))

    broken = [Health(each.path.stem, "unhealthy", None, each.reason) for each in registered.skipped]
    return [*asyncio.run(every()), *broken]


async def _probe(
    project: Project, name: str, agent: AgentSpec, seconds: float, forced: str | None = None
) -> Health:
    status: Status = "healthy"
    began = time.perf_counter()
    try:
        async with asyncio.timeout(seconds):
            detail = await _signs_of_life(project, agent, forced)
    except TimeoutError:
        status, detail = "timeout", f"No answer came within {seconds:g}s."
    except Outage as outage:
        status, detail = outage.fault, _in_one_line(outage)
    except InvalidInput as error:
        status, detail = "unhealthy", _in_one_line(error)
    return Health(name, status, round((time.perf_counter() - began) * 1000, 2), detail)


async def _signs_of_life(project: Project, agent: AgentSpec, forced: str | None) -> str:
    if agent.remote:
        async with Channel(agent.remote.url, key_of(agent.remote)) as channel:
            return await take_pulse(agent.remote, channel)
    return await check_presence(model_for(project, agent, forced).ref, project.model_env)


def _in_one_line(error: Exception) -> str:
    return " ".join(str(error).splitlines())
