"""Stands in for `claude`: notes how it was run, and plays the next act of `script.json`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

here = Path(sys.argv[0]).parent
number = len(list(here.glob("run-*.json")))
act = json.loads((here / "script.json").read_text())[number]
flags = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
run = {
    "flags": flags,
    "prompt": json.load(sys.stdin)["message"]["content"],
    "system": Path(flags["--system-prompt-file"]).read_text(),
    **json.loads(Path(flags["--settings"]).read_text())["permissions"],
    "cwd": str(Path.cwd()),
    "env": dict(os.environ),
    "pids": [os.getpid()],
}
if act.get("hang"):
    stubborn = subprocess.Popen(["/bin/sh", "-c", "trap '' TERM; exec /bin/sleep 300"])
    run["pids"].append(stubborn.pid)
(here / "draft").write_text(json.dumps(run))
(here / "draft").rename(here / f"run-{number}.json")
for event in act.get("events", []):
    print(event if isinstance(event, str) else json.dumps(event), flush=True)
print(act.get("stderr", ""), file=sys.stderr)
time.sleep(300 if act.get("hang") else 0)
sys.exit(act.get("exit", 0))
