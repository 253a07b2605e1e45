import pytest

from tests.support.model_server import Reply


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_an_agent_reads_the_workspace_and_the_runs_scratch_folder(api, cli, server):
    def respond(seen):
        calls = [("Grep", {"pattern": "needle"}), ("Read", {"file_path": seen.prompt})]
        return "\n".join(seen.tool_results) if seen.tool_results else Reply(tool_calls=calls)

    server.respond = respond
    cli.write("src/hay.txt", "a needle\n")
    flow = 'Bash:"echo scratch > {{RUN_DIR}}/f; echo {{RUN_DIR}}/f":f -> Explore:"{f}"'
    result = cli.json("run", "-e", flow, "--model", f"{api}:x", env=server.env(api))
    assert "src/hay.txt" in result["output"]
    assert "scratch" in result["output"]
    assert (result["steps"][1]["inputTokens"], result["steps"][1]["outputTokens"]) == (20, 10)
    assert "Grep needle" in cli("logs").out


def test_a_tool_that_the_agent_lacks_is_not_offered_but_refused_and_journalled(cli, server):
    bash = Reply(tool_calls=[("Bash", {"command": "touch ran"})])
    server.respond = lambda seen: seen.tool_results[0] if seen.tool_results else bash
    cli.write("agents/bare.md", "---\ndescription: d\ntools:\n---\nYou have no tools.")
    assert "Refused: Bash" in cli("run", "-e", 'bare:"go"').out
    assert server.requests[0].tools == []
    assert not (cli.root / "ran").exists()
    [call] = [event for event in cli.json("logs")["events"] if event["event"] == "ToolCalled"]
    assert (call["tool"], call["ok"]) == ("Bash", False)
