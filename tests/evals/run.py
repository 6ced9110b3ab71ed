#!/usr/bin/env python3
"""Give each task to one agent in a fresh folder, then grade the folder with the task's oracle.

  run.py --tasks SET --prove        every oracle fails the start and passes the solution
  run.py --tasks SET -- ARGV...     one line of JSON a task, then a total

SET is a .toml file here, or a .jsonl file of EditEval's problems. `--tasks` may be left out before it.
In ARGV, {prompt}, {check}, {dir} and {endpoint} are filled in, and {steps} is a file with the prompt as its one step.
An argument that holds {check} is dropped when the task has none.
The agent runs in the task's folder with a throwaway home. `claimed` is its exit status.
Tokens are read from llama-server's /metrics, so they are counted alike for every agent.
Needs on PATH a Python with: pip install pytest==8.3.5 freezegun setuptools; pip install --no-deps human-eval
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sets import load
from tasks import Task, search_path, write

HALVES = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2)}


@dataclass
class Result:
    task: str
    passed: bool
    parts: str
    claimed: bool
    seconds: int
    # Those that the server computed. Cache hits are not counted.
    prompt_tokens: int
    output_tokens: int
    kept_in: str
    # The rest is bidctl's own record of the task. `cached` is the share of prompt tokens that were cache hits.
    cached: float | None = None
    state: str | None = None
    reason: str | None = None
    confirmed: bool = False


def prove(task: Task) -> None:
    with tempfile.TemporaryDirectory() as name:
        task.start(Path(name))
        assert not any(task.grade(Path(name))), f"{task.id}: passes before any work"
        assert task.keeps_check(Path(name)), f"{task.id}: the check fails before any work"
    with tempfile.TemporaryDirectory() as name:
        task.start(Path(name))
        assert task.apply_solution(Path(name)) and all(task.grade(Path(name))), f"{task.id}: the solution fails"


def token_counts(endpoint: str) -> tuple[int, int]:
    """Prompt tokens computed and tokens written, once the server is idle."""
    while True:
        with urllib.request.urlopen(f"{endpoint}/metrics", timeout=300) as reply:
            lines = [line.split() for line in reply.read().decode().splitlines() if line.startswith("llamacpp:")]
        values = {name.removeprefix("llamacpp:"): float(value) for name, value in lines}
        if values["requests_processing"] == 0:
            return int(values["prompt_tokens_total"]), int(values["tokens_predicted_total"])
        time.sleep(0.5)


def environment(task: Task, home: Path, endpoint: str) -> dict[str, str]:
    own = {"HOME": str(home), "BID_HOME": str(home / "bid"), "BID_MODEL_ENDPOINT": f"{endpoint}/v1/chat/completions"}
    return {"PATH": search_path(), "LANG": "C.UTF-8", "EVAL_PACKAGE": task.package or "", **own}


def stop_runner(bidctl: str, env: dict[str, str]) -> dict[str, Any]:
    """Ends whatever is left of the task, and returns Result's fields from its record before that, if it has one."""
    listed = subprocess.run([bidctl, "task", "list", "--json"], env=env, capture_output=True, check=False)
    stopped = subprocess.run([bidctl, "runner", "stop", "--cancel"], env=env, capture_output=True, check=False)
    for ran in (listed, stopped):
        if ran.returncode:
            print(f"{' '.join(ran.args)}: {ran.stderr.decode(errors='replace').strip()}", file=sys.stderr)
    records = [] if listed.returncode else json.loads(listed.stdout)
    if not records:
        return {}
    record, usage = records[0], records[0]["usage"]
    return {
        "cached": round(int(usage["cached_tokens"]) / max(int(usage["input_tokens"]), 1), 2),
        "state": record.get("state"),
        "reason": record.get("reason"),
        "confirmed": record.get("confirmed") is True,
    }


def kill_runner(bidctl: str, env: dict[str, str]) -> None:
    steps = json.loads(subprocess.check_output([bidctl, "task", "list", "--json"], env=env))[0]["steps"]
    os.kill(json.loads(subprocess.check_output([bidctl, "runner", "status", "--json"], env=env))["pid"], signal.SIGKILL)
    print(json.dumps({"killed_in_item": [step["id"] for step in steps if step["state"] == "running"]}), flush=True)


def attempt(task: Task, args: argparse.Namespace) -> Result:
    template, endpoint = args.argv, args.endpoint
    root = Path(tempfile.mkdtemp(prefix=f"eval-{task.id}-"))
    folder, home = root / "work", root / "home"
    folder.mkdir()
    write(home, {"bid/config.toml": args.config.read_text() if args.config else ""})
    write(root, {"steps.json": json.dumps({"steps": [{"description": task.prompt.strip()}]})})
    task.start(folder)
    used = [word for word in template if task.check or "{check}" not in word]
    values = {"prompt": task.prompt, "check": task.check, "dir": folder, "steps": root / "steps.json"}
    argv = [word.format(endpoint=endpoint, **values) for word in used]
    env, before, started = environment(task, home, endpoint), token_counts(endpoint), time.monotonic()
    with (root / "log").open("w") as log:
        agent = subprocess.Popen(
            argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            if args.kill_after:
                time.sleep(args.kill_after)
                kill_runner(argv[0], env)
            claimed = agent.wait(args.seconds) == 0
        except subprocess.TimeoutExpired:
            os.killpg(agent.pid, signal.SIGKILL)
            claimed = False
    record = stop_runner(argv[0], env) if Path(argv[0]).name == "bidctl" else {}
    seconds, after, parts = round(time.monotonic() - started), token_counts(endpoint), task.grade(folder)
    tokens = after[0] - before[0], after[1] - before[1]
    return Result(task.id, all(parts), f"{sum(parts)}/{len(parts)}", claimed, seconds, *tokens, str(root), **record)


def totals(results: list[Result]) -> dict[str, float]:
    return {
        "tasks": len(results),
        "passed": sum(result.passed for result in results),
        "passed_and_claimed": sum(result.passed and result.claimed for result in results),
        "false_claims": sum(result.claimed and not result.passed for result in results),
        "confirmed": sum(result.confirmed for result in results),
        "confirmed_and_right": sum(result.confirmed and result.passed for result in results),
        "seconds": sum(result.seconds for result in results),
        "median_seconds": statistics.median(result.seconds for result in results),
        "prompt_tokens": sum(result.prompt_tokens for result in results),
        "median_prompt_tokens": statistics.median(result.prompt_tokens for result in results),
        "output_tokens": sum(result.output_tokens for result in results),
    }


def arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("set", type=Path, nargs="?", metavar="SET")
    source.add_argument("--tasks", type=Path, metavar="SET")
    parser.add_argument("--half", choices=HALVES, help="tuning is the tasks at positions 0, 2, 4...; held-out the rest")
    parser.add_argument("--first", type=int, metavar="N", help="the first N of the tasks chosen")
    parser.add_argument("--only", help="comma-separated task ids")
    parser.add_argument("--prove", action="store_true")
    parser.add_argument("--endpoint", default="http://127.0.0.1:8080")
    parser.add_argument("--seconds", type=int, default=240, help="the limit for one task")
    parser.add_argument("--config", type=Path, help="a config.toml for bidctl")
    parser.add_argument("--kill-after", type=int, metavar="SECONDS", help="kill -9 the Runner once")
    end = words.index("--") if "--" in words else len(words)
    args = parser.parse_args(words[:end])
    args.argv = words[end + 1 :]
    if not args.prove and not args.argv:
        parser.error("give --prove, or the agent's command after --")
    if args.first is not None and args.first < 1:
        parser.error("--first must be at least 1")
    return args


def main() -> None:
    args = arguments(sys.argv[1:])
    tasks = load(args.tasks or args.set)[HALVES.get(args.half, slice(None))]
    tasks = [task for task in tasks if not args.only or task.id in args.only.split(",")][: args.first]
    if not tasks:
        raise SystemExit("no task is chosen")
    if args.prove:
        for task in tasks:
            prove(task)
        print(f"{len(tasks)} oracles proven")
        return
    results = []
    for task in tasks:
        results.append(attempt(task, args))
        print(json.dumps(asdict(results[-1])), flush=True)
    print(json.dumps(totals(results)))


if __name__ == "__main__":
    main()
