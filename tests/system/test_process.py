import asyncio
import os
import subprocess
import sys

import pytest

from agentctl.system.process import STDERR, STDOUT, start_process, with_watchdog
from tests.support.cancellation import cancel_at_turn
from tests.support.cli import wait_until
from tests.tools.helpers import processes_with


def run(command, folder, **options):
    output = {STDOUT: b"", STDERR: b""}

    def on_output(fd, data):
        output[fd] += data

    async def main():
        async with start_process(command, on_output, cwd=folder, env=os.environ, **options) as p:
            return await p.wait()

    return asyncio.run(main()), output[STDOUT], output[STDERR]


def test_input_output_and_exit_code(tmp_path):
    (stdin := tmp_path / "it's input").write_text("hello")
    command = ["sh", "-c", "cat; printf oops >&2; exit 3"]
    assert run(command, tmp_path, stdin=stdin) == (3, b"hello", b"oops")


@pytest.mark.parametrize("keep", [True, False])
def test_background_programs_survive_only_if_kept(tmp_path, keep):
    script = "(until [ -e go ]; do sleep 0.02; done; : >survived) >/dev/null 2>&1 &"
    run(["sh", "-c", script, str(tmp_path)], tmp_path, keep_background=keep)
    (tmp_path / "go").touch()
    wait_until(lambda: not processes_with(str(tmp_path)), "the end of the background program")
    assert (tmp_path / "survived").exists() == keep


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("waits", [True, False])
def test_a_command_can_be_cancelled_at_every_turn_of_the_event_loop(tmp_path, waits, keep):
    # The background program holds the pipes open, which `wait` then has to wait for.
    command = ["sh", "-c", "sleep 0.05 &" if waits else "sleep 300; true", str(tmp_path)]
    options = {"cwd": tmp_path, "env": os.environ, "keep_background": keep}

    async def work():
        async with start_process(command, lambda *_: None, **options) as process:
            if waits:
                await process.wait()

    turn = 1
    while cancel_at_turn(turn, work()):
        turn += 1
    assert turn > 5
    wait_until(lambda: not processes_with(str(tmp_path)), "the end of the commands")


def test_a_wrapped_command_is_killed_when_the_block_ends():
    code = "import signal; print(flush=True); signal.pause()"
    with with_watchdog([sys.executable, "-c", code]) as command:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
        assert process.stdout.readline() == b"\n"
    process.communicate(timeout=30)
    assert process.returncode == -9
