"""Asks whether a workspace's own settings may take effect."""

from collections.abc import Mapping
from typing import Any

import msgspec

from agentctl.cli import output
from agentctl.cli.dialogues import terminal
from agentctl.runs.project import Project


def settings_text(settings: Mapping[str, Any]) -> str:
    return "\n".join(
        f"  {key} = {msgspec.json.encode(value).decode()}" for key, value in settings.items()
    )


def offer_trust(project: Project, *, asks: bool) -> None:
    """Before a run. Without a yes, the settings are left out, and the run says so."""
    settings = project.untrusted_settings()
    if settings and asks and output.has_terminal():
        output.say(f"This workspace's agentctl.toml sets:\n{settings_text(settings)}")
        with terminal.abandonable("Nothing ran."):
            if terminal.confirm("Trust these settings?", default=False):
                project.trust(settings)
                return
    if settings:
        output.warn(
            f"Left out of agentctl.toml until you trust them: {', '.join(settings)}. "
            "Read them, then run `agentctl trust`."
        )
