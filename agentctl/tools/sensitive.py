"""Files in the workspace that an agent reads or changes only under a rule that names them."""

import re
from fnmatch import translate
from functools import cache
from pathlib import PurePath

_ENVIRONMENT_FILES = (".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc")
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")
_CREDENTIAL_FILES = (
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.tfstate"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_*_sk"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials"),
    *("credentials.json", ".credentials.json", "credentials.toml", ".claude.json"),
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
)
_CREDENTIAL_FOLDERS = {".ssh", ".gnupg", ".aws", ".azure", ".kube"}
_CONTROL_FILES = {
    ".git": "git runs the hooks and commands that are set in .git/",
    ".claude": ".claude/ defines agents, hooks and permissions",
    ".mcp.json": ".mcp.json names programs that are started",
    "agentctl.toml": "agentctl.toml holds agentctl's settings",
}

# The marker alone would also match code that merely handles keys.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]){1,80}"
    r"(?:[A-Za-z0-9+/]{40}|Proc-Type:|Version:|Comment:)"
)


def why_sensitive(relative: PurePath) -> str | None:
    # Folded, since a file system may ignore case.
    parts = [part.casefold() for part in relative.parts]
    name = parts[-1] if parts else ""
    if ".agentctl" in parts:
        return ".agentctl/ holds agentctl's own records"
    if _matches(name, _ENVIRONMENT_FILES) and not name.endswith(_TEMPLATE_SUFFIXES):
        return ".env files hold secrets"
    if _matches(name, _CREDENTIAL_FILES) or _CREDENTIAL_FOLDERS.intersection(parts):
        return "it may hold keys or credentials"
    if ".git" in parts and name == "config":
        return "git's configuration may hold credentials"
    return None


def why_protected(relative: PurePath) -> str | None:
    """Why a change to this file could do more than change a file."""
    reasons = (_CONTROL_FILES.get(part.casefold()) for part in relative.parts)
    return why_sensitive(relative) or next(filter(None, reasons), None)


def holds_private_key(text: str) -> bool:
    return _PRIVATE_KEY.search(text) is not None


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return _any_of(patterns).match(name) is not None


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)))
