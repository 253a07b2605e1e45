import threading

from tests.faults.harm import sql
from tests.lifecycle.helpers import agent_files, agent_text, counts
from tests.support.cli import PATIENCE

RUNS, SWEEPS = 24, 8


def test_32_processes_run_promote_and_clean_up_at_once(cli, server):
    cli.write("agents/helper.md", agent_text())
    calls = threading.Barrier(RUNS + 1)

    def respond(seen):
        if "You help" in seen.system:
            calls.wait(PATIENCE)
        return "done"

    def start(number):
        """Four runs share each temp agent. Two of the four keep an even one, none an odd one."""
        name, keeps = f"t{number % 6}", number % 2 == 0 and number < RUNS // 2
        flow = f'${name} := {{prompt: "You are {name}."}}\n${name}:"a" -> helper:"b"'
        return cli.start("run", "-e", flow, "--json", "--promote", "all" if keeps else "none")

    server.respond = respond
    runs = [start(number) for number in range(RUNS)]
    calls.wait(PATIENCE)
    sweeps = [cli.start("cleanup", "--json") for _ in range(SWEEPS)]
    ended = [process.wait() for process in (*runs, *sweeps)]

    assert [each.code for each in ended] == [0] * (RUNS + SWEEPS), [each.err for each in ended]
    assert {each.json["status"] for each in ended[:RUNS]} == {"completed"}
    assert counts(cli) == {"helper": RUNS, "t0": 4, "t2": 4, "t4": 4}
    assert agent_files(cli) == [f"agents/{name}.md" for name in ("helper", "t0", "t2", "t4")]
    removed = sql(cli.root, "SELECT name FROM removed WHERE NOT restored ORDER BY name")
    assert removed == [("t1",), ("t3",), ("t5",)]
    assert sql(cli.root, "PRAGMA integrity_check") == [("ok",)]
