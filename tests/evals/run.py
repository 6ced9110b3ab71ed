#!/usr/bin/env python3
"""Give each task to one agent in a fresh folder, then grade the folder with the task's oracle.

  run.py TASKS.toml --prove        every oracle fails the start and passes the solution
  run.py TASKS.toml -- ARGV...     one line of JSON a task, then a total

In ARGV, {prompt}, {check} and {endpoint} are filled in, and {steps} is a file with the prompt as its one step.
An argument that holds {check} is dropped when the task has none. The agent runs in the task's folder with a throwaway home. `claimed` is its exit status.
Tokens are read from llama-server's /metrics, so they are counted alike for every agent.
"""

import argparse
import json
import os
import signal
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import asdict, dataclass
from pathlib import Path

from tasks import Task, load, write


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
    # The share of prompt tokens that were cache hits, where the agent records it.
    cached: float | None
    kept_in: str


def prove(task: Task) -> None:
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), task.files)
        assert not any(task.grade(Path(name))), f"{task.id}: passes before any work"
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), task.files | task.solution)
        assert task.holds(task.solve, Path(name)) and all(task.grade(Path(name))), f"{task.id}: the solution fails"


def token_counts(endpoint: str) -> tuple[int, int]:
    """Prompt tokens computed and tokens written, once the server is idle."""
    while True:
        with urllib.request.urlopen(f"{endpoint}/metrics", timeout=300) as reply:
            lines = [line.split() for line in reply.read().decode().splitlines() if line.startswith("llamacpp:")]
        values = {name.removeprefix("llamacpp:"): float(value) for name, value in lines}
        if values["requests_processing"] == 0:
            return int(values["prompt_tokens_total"]), int(values["tokens_predicted_total"])
        time.sleep(0.5)


def environment(home: Path, endpoint: str) -> dict[str, str]:
    own = {"HOME": str(home), "BID_HOME": str(home / "bid"), "BID_MODEL_ENDPOINT": f"{endpoint}/v1/chat/completions"}
    # rustup would look for its toolchain in the throwaway home.
    toolchain = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "RUSTUP_HOME": toolchain, **own}


def stop_runner(bidctl: str, env: dict[str, str]) -> float:
    """Ends whatever is left of the task, and returns its share of cache hits."""
    usage = json.loads(subprocess.check_output([bidctl, "task", "list", "--json"], env=env))[0]["usage"]
    subprocess.run([bidctl, "runner", "stop", "--cancel"], env=env, capture_output=True, check=True)
    return round(int(usage["cached_tokens"]) / max(int(usage["input_tokens"]), 1), 2)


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
    write(folder, task.files)
    used = [word for word in template if task.check or "{check}" not in word]
    argv = [
        word.format(prompt=task.prompt, check=task.check, endpoint=endpoint, steps=root / "steps.json") for word in used
    ]
    env, before, started = environment(home, endpoint), token_counts(endpoint), time.monotonic()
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
    cached = stop_runner(argv[0], env) if Path(argv[0]).name == "bidctl" else None
    seconds, after, parts = round(time.monotonic() - started), token_counts(endpoint), task.grade(folder)
    tokens = after[0] - before[0], after[1] - before[1]
    return Result(task.id, all(parts), f"{sum(parts)}/{len(parts)}", claimed, seconds, *tokens, cached, str(root))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--only", help="comma-separated task ids")
    parser.add_argument("--prove", action="store_true")
    parser.add_argument("--endpoint", default="http://127.0.0.1:8080")
    parser.add_argument("--seconds", type=int, default=240, help="the limit for one task")
    parser.add_argument("--config", type=Path, help="a config.toml for bidctl")
    parser.add_argument("--kill-after", type=int, metavar="SECONDS", help="kill -9 the Runner once")
    parser.add_argument("argv", nargs="*")
    args = parser.parse_intermixed_args()
    tasks = [task for task in load(args.tasks) if not args.only or task.id in args.only.split(",")]
    if args.prove:
        for task in tasks:
            prove(task)
        print(f"{len(tasks)} oracles proven")
        return
    results = []
    for task in tasks:
        results.append(attempt(task, args))
        print(json.dumps(asdict(results[-1])), flush=True)
    total = {
        "tasks": len(results),
        "passed": sum(result.passed for result in results),
        "passed_and_claimed": sum(result.passed and result.claimed for result in results),
        "false_claims": sum(result.claimed and not result.passed for result in results),
        "seconds": sum(result.seconds for result in results),
        "output_tokens": sum(result.output_tokens for result in results),
    }
    print(json.dumps(total))


if __name__ == "__main__":
    main()
