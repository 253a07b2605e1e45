"""The files that need leave by name, as patterns. They mirror `tools/sensitive.py`."""

from pathlib import Path

from agentctl.models.claude_code.rules import covers_path

_FOLDERS = (".agentctl", ".ssh", ".gnupg", ".aws", ".azure", ".kube")
SECRETS = (
    *(".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc"),
    *("!.env*.example", "!.env*.sample", "!.env*.template", "!.env*.dist"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.tfstate"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_*_sk"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials"),
    *("credentials.json", ".credentials.json", "credentials.toml", ".claude.json"),
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
    "**/.git/**/config",
    # The files and not the folder, or no grant could make an exception.
    *(f"**/{folder}/**/*" for folder in _FOLDERS),
)
SETTINGS_FILE = "agentctl.toml"
# Claude Code itself guards all but the first against changes.
_CONTROLS = (SETTINGS_FILE, ".git", ".claude", ".mcp.json")


def is_secret(relative: Path) -> bool:
    return covers_path(SECRETS, Path(str(relative).casefold()))


def is_control(relative: Path) -> bool:
    return covers_path(_CONTROLS, Path(str(relative).casefold()))
