"""A quick command loads its own module, and nothing heavy that it does not use."""

import os
import subprocess
import sys

import pytest

HEAVY = {
    *("asyncio", "httpx", "httpx2", "pydantic", "pydantic_ai", "openai", "anthropic", "mcp"),
    *("a2a", "temporalio", "xllamacpp", "onnxruntime", "huggingface_hub", "jsonschema"),
    *("numpy", "rich", "filelock", "agentctl.runtime", "agentctl.tools", "agentctl.api"),
}
# -X importtime misses what `import_module` loads.
PROBE = """
import atexit, pathlib, sys
atexit.register(lambda: pathlib.Path.home().joinpath("loaded").write_text(" ".join(sys.modules)))
from agentctl.cli.main import main
main()
"""


@pytest.mark.parametrize(
    ("command", "own", "needs"),
    [
        ("--version", [], set()),
        ("check five", ["check"], set()),
        ("list --json", ["list_show"], set()),
        ("find review --keywords --json", ["find"], {"numpy"}),
    ],
)
def test_it_loads_only_what_it_needs(cli, home, command, own, needs):
    cli.write("agents/critic.md", "---\ndescription: Reviews texts\n---\nYou review.")
    cli.write("workflows/five.flow", " -> ".join(['critic:"Go on"'] * 5))
    arguments = [sys.executable, "-c", PROBE, *command.split()]
    subprocess.run(arguments, cwd=cli.root, capture_output=True, check=True)
    loaded = set((home / "loaded").read_text().split())
    assert loaded & HEAVY == needs
    modules = (name.rpartition(".") for name in loaded)
    assert [name for package, _, name in modules if package == "agentctl.cli.commands"] == own


def test_a_plain_run_loads_no_library_of_a_feature_that_is_off(cli, home, server):
    cli.write("agents/critic.md", "---\ndescription: Reviews texts\ntools: []\n---\nYou review.")
    cli.write("two.flow", 'critic:"Start" -> critic:"Go on"')
    env = os.environ | server.env() | {"AGENTCTL_MODEL": "openai:gpt-4o-mini"}
    arguments = [sys.executable, "-c", PROBE, "run", "two.flow"]
    for _ in range(2):  # The first run reads the agent's file into the cache.
        subprocess.run(arguments, cwd=cli.root, env=env, capture_output=True, check=True)
    loaded = set((home / "loaded").read_text().split())
    assert len(server.requests) == 4
    assert "openai.resources.chat" in loaded
    assert not loaded & {
        *("anthropic", "google.genai", "boto3", "pydantic_ai.models.openrouter"),
        *("openai.resources.responses", "jsonschema", "jmespath", "jinja2", "mcp", "a2a"),
        *("temporalio", "xllamacpp", "onnxruntime", "huggingface_hub", "numpy", "bs4", "PIL"),
        *("opentelemetry.sdk", "prompt_toolkit", "pathspec", "yaml", "click", "pygments"),
        *("agentctl.cli.dialogues.promote", "agentctl.cli.views.live", "agentctl.runs.result"),
    }
