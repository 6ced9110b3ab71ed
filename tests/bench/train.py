#!/usr/bin/env python3
"""usage: train.py BIDCTL plain|varied

Does everyday work, so that a build with profiling learns which of its code runs: only what every task needs, or a
little of each kind of work.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import conversations
import flows
from lab import Bid


def edit_a_project(bid: Bid) -> None:
    project = bid.folder()
    for number in range(2000):
        file = project / f"part-{number // 100}/file-{number}.txt"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"line {number}\n" * 50)
    (project / ".gitignore").write_text("*.log\n")
    bid.executor("edit", "date +%N >>part-1/file-100.txt\n")
    for flags in ([], ["--isolate"]) * 5:
        task = json.loads(bid.cli("run", "Add a line", "--executor=edit", "--json", "--dir", project, *flags))["id"]
        for command in ("status", "diff", "logs", "apply" if flags else "undo"):
            bid.cli("task", command, task)
        bid.cli("task", "list")


def plain(bid: Bid) -> None:
    bid.rate(100)
    bid.cli("task", "status", bid.submit())
    # What a Runner does once it has fallen quiet.
    time.sleep(11)


def varied(bid: Bid) -> None:
    with conversations.instant_model() as endpoint:
        conversations.rate(bid, 50, endpoint)
    edit_a_project(bid)
    bid.executor("talker", "seq 20000\n")
    bid.cli("run", "Print", "--executor=talker", "--dir", bid.folder())
    bid.run_loop(100)
    flows.rate(bid, 1000)


def main(program: str, stage: str) -> None:
    with tempfile.TemporaryDirectory() as root:
        bid = Bid(Path(program).resolve(), Path(root))
        try:
            {"plain": plain, "varied": varied}[stage](bid)
        finally:
            bid.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
