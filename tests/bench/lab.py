"""Throwaway installations of BID and its peers, behind the same few operations."""

import http.client
import json
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Every tool runs a shell script that notes when it started, and does nothing else.
NOTE_START = 'date +%s.%N >>"$HOME/starts"\n'
MARKER = (
    '{"version":1,"task_id":"%s","final_state":"completed","summary":"none","step_results":[{"id":1,"status":"done"}]}'
)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_ms(work: Callable[[], object], runs: int) -> float:
    return statistics.median(seconds(work) for _ in range(runs)) * 1000


def until(holds: Callable[[], object], pause: float = 0.005) -> None:
    deadline = time.monotonic() + 900
    while not holds():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)


def megabytes(pid: int, field: str = "VmRSS") -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def disk_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


class Lab:
    """`pause` is the quiet that the tool needs between two measured submissions."""

    pause = 0.2

    def __init__(self, program: Path, root: Path) -> None:
        self.program, self.root, self.folders = program, root, 0
        (root / "bin").mkdir(parents=True)
        (root / "starts").touch()
        self.env = {"HOME": str(root), "PATH": f"{root}/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}

    def script(self, name: str, body: str) -> Path:
        path = self.root / "bin" / name
        path.write_text(f"#!/bin/sh\n{body}")
        path.chmod(0o755)
        return path

    def cli(self, *arguments: object, check: bool = True) -> str:
        argv = [str(word) for word in (self.program, *arguments)]
        ran = subprocess.run(argv, env=self.env, cwd=self.root, capture_output=True, text=True, check=False)
        assert not (check and ran.returncode), ran
        return ran.stdout.strip()

    def folder(self) -> Path:
        self.folders += 1
        (self.root / f"work/{self.folders}").mkdir(parents=True)
        return self.root / f"work/{self.folders}"

    def starts(self) -> list[float]:
        return [float(line) for line in (self.root / "starts").read_text().split()]

    def submit(self) -> str:
        raise NotImplementedError

    def drain(self, count: int) -> None:
        """Returns once `count` tasks in all have completed."""
        raise NotImplementedError

    def start_ms(self, runs: int) -> float:
        delays = []
        for _ in range(runs):
            time.sleep(self.pause)
            earlier, began = len(self.starts()), time.time()
            self.submit()
            self.drain(earlier + 1)
            delays.append(self.starts()[earlier] - began)
        return statistics.median(delays) * 1000

    def rate(self, count: int) -> float:
        time.sleep(self.pause)
        earlier, began = len(self.starts()), time.perf_counter()
        for _ in range(count):
            self.submit()
        self.drain(earlier + count)
        return count / (time.perf_counter() - began)


class Spool(http.client.HTTPConnection):
    def __init__(self, folder: Path) -> None:
        super().__init__("bid")
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(folder / "socket"))
        self.token = (folder / "token").read_text()

    def get(self, route: str) -> Any:
        self.request("GET", route, headers={"Authorization": f"Bearer {self.token}"})
        return json.load(self.getresponse())


class Bid(Lab):
    def __init__(self, program: Path, root: Path) -> None:
        super().__init__(program, root)
        self.home = root / "bid"
        self.env["BID_HOME"] = str(self.home)
        self.cli("config", "set", "notifications.via", "off")
        self.executor("noop", NOTE_START)
        self.pid = self.start()

    def executor(self, name: str, body: str) -> None:
        script = self.script(name, f"{body}printf 'BID_FINAL_CALLBACK: {MARKER}\\n' $BID_TASK_ID\n")
        self.cli("config", "set", f"executor.{name}.argv", json.dumps([str(script)]))

    def start(self) -> int:
        self.pid = int(json.loads(self.cli("runner", "start", "--json"))["pid"])
        return self.pid

    def stop(self) -> None:
        self.cli("runner", "stop", "--cancel")

    def submit(self) -> str:
        return self.cli("task", "submit", "Do nothing", "--executor=noop", "--dir", self.folder())

    def drain(self, count: int) -> None:
        spool = Spool(self.home / "spool")
        until(lambda: not any(spool.get(f"/v1/tasks?limit=1&state={state}") for state in ("pending", "running")))
        assert spool.get("/v1/board?limit=1")[0]["state"] == "completed" and not spool.get("/v1/tasks?state=failed")
        assert len(self.starts()) >= count

    def run_loop(self, items: int) -> str:
        """Runs a plan of that many items on the built-in mock model, and gives its task."""
        steps = [{"description": f"Do part {number}"} for number in range(items)]
        (self.root / "steps.json").write_text(json.dumps({"steps": steps}))
        self.env["BID_BACKEND"] = "mock"
        view = json.loads(self.cli("run", "Do every part", "--steps=steps.json", "--json", "--dir", self.folder()))
        del self.env["BID_BACKEND"]
        return str(view["id"])

    def entries(self, task: str) -> list[Any]:
        return [json.loads(line) for line in self.cli("task", "logs", task, "--json").splitlines()]


class Pueue(Lab):
    def __init__(self, program: Path, root: Path) -> None:
        super().__init__(program, root)
        self.noop = self.script("noop", NOTE_START)
        quiet = subprocess.DEVNULL
        self.daemon = subprocess.Popen([program.with_name("pueued")], env=self.env, stdout=quiet, stderr=quiet)
        until(lambda: self.cli("parallel", 4, check=False))

    def stop(self) -> None:
        self.daemon.terminate()
        self.daemon.wait()

    def submit(self) -> str:
        return self.cli("add", "--print-task-id", "--working-directory", self.folder(), self.noop)

    def drain(self, count: int) -> None:
        until(lambda: len(self.starts()) >= count, 0.02)


class AgentBc(Lab):
    """In its `full` mode, the faster one, with a stand-in for Codex."""

    # Its Runner stalls when two tasks end within ten seconds.
    pause = 10.5

    def __init__(self, program: Path, root: Path) -> None:
        super().__init__(program, root)
        self.env["AGENTBC_RUNNER_SPOOL"] = str(root / "spool")
        message = json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": "@"}})
        message = message.replace('"@"', json.dumps(f"AGENTBC_FINAL_CALLBACK: {MARKER}")).replace("\\", "\\\\")
        self.script(
            "codex",
            f"""case "$*" in
            *--version) echo codex-cli 0.150.1; exit ;;
            *--help) echo --json --sandbox read-only workspace-write danger-full-access --model --cd; exit ;;
            exec*) ;;
            *) exit 1 ;;
            esac
            {NOTE_START}
            task=$({{ echo "$*"; cat; }} | grep -o '"task_id": *"[^"]*' | tail -1 | cut -d'"' -f4)
            echo '{{"type":"thread.started","thread_id":"'$(cat /proc/sys/kernel/random/uuid)'"}}'
            printf '{message}\\n' $task
            """,
        )
        # Only what it needs, since it runs npm on each lookup if it finds one.
        for tool in ("ps", "sh", "git", "date", "cat", "grep", "tail", "cut"):
            (root / "bin" / tool).symlink_to(f"/usr/bin/{tool}")
        (root / "bin/agentbc").symlink_to(program)
        self.env["PATH"] = str(root / "bin")
        (root / "steps.yaml").write_text("steps:\n  - id: 1\n    description: Do nothing\n")
        self.cli("setup", "--non-interactive", "--permission-mode", "full")
        self.config = ["--config", str(root / ".abc/config.toml")]

    def stop(self) -> None:
        self.cli("runner", "stop", check=False)

    def states(self) -> dict[str, str]:
        """From its files, since polling by its command line would swamp the figures."""
        records = self.root.glob("Documents/AgentBC/workspace/record/*/*/task.json")
        return {"-".join(file.parts[-3:-1]): json.loads(file.read_text())["status"] for file in records}

    def submit(self) -> str:
        """A submission that reports an error may have gone through all the same."""
        known = set(self.states())
        flags = ["--title=Nothing", "--assignee=codex", "--steps=steps.yaml", "--customer-path=default path"]
        while not (new := set(self.states()) - known):
            self.cli("task", "create", *flags, *self.config, "--dispatch", check=False)
        return new.pop()

    def drain(self, count: int) -> None:
        def is_done() -> bool:
            states = self.states()
            assert "failed" not in states.values(), states
            for task in (task for task, state in states.items() if state == "needs_recovery"):
                self.cli("task", "dispatch", task, *self.config, check=False)
            return set(states.values()) == {"completed"}

        until(is_done, 0.05)
