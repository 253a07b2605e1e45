"""The guarded files, as patterns for Claude Code's rules."""

from pathlib import Path

from agentctl.core.guarded_files import (
    CONTROL_FILES,
    CREDENTIAL_FILES,
    CREDENTIAL_FOLDERS,
    ENVIRONMENT_FILES,
    RECORDS_FOLDER,
    TEMPLATE_SUFFIXES,
)
from agentctl.models.claude_code.rules import covers_path

SECRETS = (
    *ENVIRONMENT_FILES,
    *(f"!.env*{suffix}" for suffix in TEMPLATE_SUFFIXES),
    *CREDENTIAL_FILES,
    "**/.git/**/config",
    # The files and not the folder, or no grant could make an exception.
    *(f"**/{folder}/**/*" for folder in (RECORDS_FOLDER, *CREDENTIAL_FOLDERS)),
)


def is_secret(relative: Path) -> bool:
    return covers_path(SECRETS, Path(str(relative).casefold()))


def is_control(relative: Path) -> bool:
    return covers_path(CONTROL_FILES, Path(str(relative).casefold()))
