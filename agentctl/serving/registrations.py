"""A card that another machine sends, to be found and called from this workspace."""

from contextlib import closing
from typing import Any

import msgspec

from agentctl.catalog.card_reading import read_card
from agentctl.catalog.names import usable_name
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError, AgentNotFound, InvalidInput
from agentctl.runs.project import Project
from agentctl.runs.remote.remotes import register
from agentctl.serving.admission import Refusal


class _Terms(msgspec.Struct):
    ttl: float | None = None


def accept(served: Project, body: bytes) -> AgentSpec:
    try:
        card = msgspec.json.decode(body, type=dict[str, Any])
        ttl = msgspec.convert(card, _Terms).ttl
        # A project's journal belongs to the thread that opened it.
        with closing(Project(served.workspace, served.env)) as project:
            _check_free(project, usable_name(read_card(card).registration.remote.title))
            return register(project, card, ttl=ttl)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(400, "bad_card", f"The body is no card in JSON: {error}.") from None
    except InvalidInput as error:
        raise Refusal(400, "bad_card", error.message) from None
    except (AgentctlError, OSError) as error:
        raise Refusal(503, "unavailable", f"The card could not be stored: {error}") from None


def _check_free(project: Project, name: str) -> None:
    """Only a registration that would run out may be renewed from afar."""
    try:
        remote = project.catalog().resolve(name).agent.remote
    except AgentNotFound:
        return
    if remote is None or remote.expires is None:
        raise Refusal(409, "name_taken", f"There is an agent called {name!r} here already.")
