"""The files that an agent reads or changes only under a rule that names them."""

RECORDS_FOLDER = ".agentctl"
SETTINGS_FILE = "agentctl.toml"

ENVIRONMENT_FILES = (".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc")
TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")
CREDENTIAL_FILES = (
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.tfstate"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_*_sk"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials"),
    *("credentials.json", ".credentials.json", "credentials.toml", ".claude.json"),
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
)
CREDENTIAL_FOLDERS = (".ssh", ".gnupg", ".aws", ".azure", ".kube")

# Free to read, but a change does more than change a file.
CONTROL_FILES = {
    ".git": "git runs the hooks and commands that are set in .git/",
    ".claude": ".claude/ defines agents, hooks and permissions",
    ".mcp.json": ".mcp.json names programs that are started",
    SETTINGS_FILE: f"{SETTINGS_FILE} holds agentctl's settings",
}
