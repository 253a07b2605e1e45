"""Tells whether a file in the workspace is guarded, and why."""

import re
from fnmatch import translate
from functools import cache
from pathlib import PurePath

from agentctl.core.guarded_files import (
    CONTROL_FILES,
    CREDENTIAL_FILES,
    CREDENTIAL_FOLDERS,
    ENVIRONMENT_FILES,
    RECORDS_FOLDER,
    TEMPLATE_SUFFIXES,
)

# The marker alone would also match code that merely handles keys.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]){1,80}"
    r"(?:[A-Za-z0-9+/]{40}|Proc-Type:|Version:|Comment:)"
)


def why_sensitive(relative: PurePath) -> str | None:
    # Folded, since a file system may ignore case.
    parts = [part.casefold() for part in relative.parts]
    name = parts[-1] if parts else ""
    if RECORDS_FOLDER in parts:
        return ".agentctl/ holds agentctl's own records"
    if _matches(name, ENVIRONMENT_FILES) and not name.endswith(TEMPLATE_SUFFIXES):
        return ".env files hold secrets"
    if _matches(name, CREDENTIAL_FILES) or set(parts).intersection(CREDENTIAL_FOLDERS):
        return "it may hold keys or credentials"
    if ".git" in parts and name == "config":
        return "git's configuration may hold credentials"
    return None


def why_protected(relative: PurePath) -> str | None:
    """Why a change to this file could do more than change a file."""
    reasons = (CONTROL_FILES.get(part.casefold()) for part in relative.parts)
    return why_sensitive(relative) or next(filter(None, reasons), None)


def holds_private_key(text: str) -> bool:
    return _PRIVATE_KEY.search(text) is not None


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return _any_of(patterns).match(name) is not None


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)))
