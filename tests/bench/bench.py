#!/usr/bin/env python3
"""Measures the released program beside AgentBC, pueue, git and DBOS, and prints a Markdown table. Linux only.

It builds bidctl and installs the peers into .tools, and then runs with only a loopback network.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import cluster
import conversations
import flows
from lab import AgentBc, Bid, Lab, Pueue, Spool, disk_bytes, median_ms, megabytes, seconds, until

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
TARGET = f"{os.uname().machine}-unknown-linux-gnu"
UNPACKED = PROJECT / "target/unpacked"
PEERS = PROJECT / ".tools/peers"
Rows = Iterator[tuple[str, str, str]]
Tool = TypeVar("Tool", Bid, Pueue, AgentBc)


class Bench:
    def __init__(self, cleanup: ExitStack, peers: bool, program: Path) -> None:
        self.cleanup, self.peers, self.program = cleanup, peers, program

    def folder(self) -> Path:
        return Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bid-bench-")))

    def open(self, tool: type[Tool], program: Path) -> Tool:
        lab = tool(program, self.folder())
        self.cleanup.callback(lab.stop)
        return lab

    def bid(self) -> Bid:
        return self.open(Bid, self.program)


def tasks(bench: Bench) -> Rows:
    bid = bench.bid()
    start, task = bid.start_ms(21), bid.submit()
    bid.drain(22)
    status = median_ms(lambda: bid.cli("task", "status", task), 201)
    bare = median_ms(Lab(Path("/bin/true"), bench.folder()).cli, 201)
    rate = bid.rate(1000)
    beside = [f"a bare process {bare:.2f} ms ({status / bare:.1f} times)", "", ""]
    if bench.peers:
        pueue = bench.open(Pueue, PEERS / "pueue/bin/pueue")
        beside[1:] = f"pueue {pueue.start_ms(11):.0f} ms", f"pueue {pueue.rate(1000):.1f}"
        old = bench.open(AgentBc, PEERS / "agentbc/bin/agentbc")
        old_start, old_task = old.start_ms(5), next(iter(old.states()))
        old_status, old_rate = median_ms(lambda: old.cli("task", "status", old_task), 11), old.rate(20)
        beside[0] += f"; AgentBC {old_status:.0f} ms ({old_status / status:.0f} times)"
        beside[1] += f"; AgentBC {old_start:.0f} ms ({old_start / start:.0f} times)"
        beside[2] += f"; AgentBC {old_rate:.2f}, on 20 ({rate / old_rate:.0f} times)"
    yield "`task status`", f"{status:.2f} ms", beside[0]
    yield "Submit to executor start", f"{start:.1f} ms", beside[1]
    yield "1,000 no-op tasks in separate folders", f"{rate:.0f} a second", beside[2]


def stored(bench: Bench) -> Rows:
    small, large = bench.bid(), bench.bid()
    for bid, count in ((small, 100), (large, 100_000)):
        flows.rate(bid, count)
    os.sync()
    task = {bid: bid.submit() for bid in (small, large)}
    costs: dict[str, Callable[[Bid], object]] = {
        "status": lambda bid: bid.cli("task", "status", task[bid]),
        "first page of the list": lambda bid: bid.cli("task", "list"),
        "a search that finds one": lambda bid: bid.cli("list", "--search=nothing", "--limit=1"),
        "a project's tasks": lambda bid: bid.cli("list", "--dir", bid.root / "work/1"),
        "a proof": lambda bid: bid.cli("audit", "prove", task[bid]),
        "submit": Bid.submit,
        "Runner start": Bid.start,
    }
    for name, work in costs.items():
        times: dict[Bid, list[float]] = {small: [], large: []}
        for bid in [small, large] * 31:
            bid.drain(0)
            if name == "Runner start":
                bid.stop()
            times[bid].append(median_ms(lambda: work(bid), 1))  # noqa: B023 (it is called at once)
        few, many = statistics.median(times[small]), statistics.median(times[large])
        yield f"100,000 stored tasks: {name}", f"{many:.1f} ms", f"at 100, {few:.1f} ms ({many / few:.2f} times)"


def moment(entry: dict[str, str]) -> float:
    return datetime.fromisoformat(entry["at"]).timestamp()


def snapshot(bench: Bench) -> Rows:
    bid, git = bench.bid(), Lab(Path("/usr/bin/git"), bench.folder())
    project = bid.folder()
    for number in range(50_000):
        file = project / f"part-{number // 2500}/group-{number // 50}/file-{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"line {number}\n" * 50)
    time.sleep(3)
    git.env |= {"GIT_DIR": str(git.root / "git"), "GIT_WORK_TREE": str(project)}
    git.cli("init")
    ours, theirs, sizes = [], [], []
    for number in range(12):
        file.write_text(f"change {number}\n")
        task = json.loads(bid.cli("run", "Do nothing", "--executor=noop", "--json", "--dir", project))["id"]
        submitted, started = bid.entries(task)[:2]
        ours.append((moment(started) - moment(submitted)) * 1000)
        theirs.append(seconds(lambda: (git.cli("add", "-A"), git.cli("write-tree"))) * 1000)
        if number in (0, 11):
            bid.stop()
            sizes.append((bid.home / "snapshots.db").stat().st_size)
            bid.start()
    own, peer = statistics.median(ours[1:]), statistics.median(theirs[1:])
    figure = f"{own:.0f} ms, and {(sizes[1] - sizes[0]) / 11_000:.0f} KB more stored"
    yield "Snapshot of 50,000 files with one changed", figure, f"git {peer:.0f} ms ({own / peer:.2f} times)"


def sleepers(bench: Bench) -> Rows:
    bid, beside = bench.bid(), ""
    rate = flows.rate(bid, 20_000)
    if bench.peers:
        dbos = Lab(PEERS / "dbos/bin/python", bench.folder())
        theirs = float(dbos.cli(HERE / "dbos_flows.py", 5000, 5000, "sqlite:///dbos.sqlite", "nap"))
        beside = f"DBOS {theirs:.0f}, on 5,000 ({rate / theirs:.1f} times)"
    figure = f"{rate:.0f} a second, {megabytes(bid.pid, 'VmHWM'):.0f} MB at most"
    yield "20,000 flows with a 100 ms sleep", figure, beside
    bid = bench.bid()
    flows.submit(bid, 5000, "sleep = '1h'")
    time.sleep(2)
    yield "5,000 flows asleep at once", f"{megabytes(bid.pid, 'VmHWM'):.0f} MB at most", ""


def tools(bench: Bench) -> Rows:
    endpoint, beside = bench.cleanup.enter_context(conversations.instant_model()), ""
    rate = conversations.rate(bench.bid(), 1000, endpoint)
    if bench.peers:
        dbos = Lab(PEERS / "dbos/bin/python", bench.folder())
        theirs = float(dbos.cli(HERE / "dbos_conversations.py", 1000, conversations.AT_ONCE, endpoint))
        beside = f"DBOS {theirs:.0f} ({rate / theirs:.1f} times)"
    yield "1,000 one-tool conversations on an instant model", f"{rate:.0f} a second", beside


def idle(bench: Bench) -> Rows:
    def switches() -> int:
        lines = (line for file in threads.glob("*/status") for line in file.read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)

    def memory() -> str:
        return f"{megabytes(bid.pid):.1f} MB resident, of which {megabytes(bid.pid, 'RssAnon'):.1f} MB is its own"

    bid = bench.bid()
    bid.start_ms(3)
    # By then its spare threads have ended, and it has dropped its caches.
    time.sleep(12)
    threads = Path(f"/proc/{bid.pid}/task")
    before = switches()
    time.sleep(10)
    yield "Idle Runner", f"{memory()}, woken {switches() - before} times in 10 s", ""
    for _ in range(1000):
        bid.submit()
    bid.drain(1000)
    time.sleep(12)
    yield "Idle Runner, after 1,000 tasks", memory(), ""


def flood(bench: Bench) -> Rows:
    bid = bench.bid()
    bid.start_ms(1)
    before, peak = megabytes(bid.pid), bid.root / "peak"
    bid.executor("flood", f"yes {'x' * 99} | head -c 1000000000\necho\ngrep VmHWM /proc/$PPID/status >{peak}\n")
    took = seconds(lambda: bid.cli("run", "Print", "--executor=flood", "--dir", bid.folder()))
    until(peak.exists)
    more = megabytes(bid.pid, "VmHWM") - before + int(peak.read_text().split()[1]) / 1024
    figure = f"{more:.0f} MB more with its supervisor, {disk_bytes(bid.home) / 2**20:.0f} MB on disk, {took:.1f} s"
    yield "An executor printing 1 GB", figure, ""


def loop(bench: Bench) -> Rows:
    bid = bench.bid()
    task = bid.run_loop(500)
    began = [moment(entry) for entry in bid.entries(task) if entry["event"].get("step") == "attempt_began"]
    gaps = [(later - earlier) * 1000 for earlier, later in pairwise(began)]
    first, last = statistics.median(gaps[:20]), statistics.median(gaps[-20:])
    figure = f"{last:.1f} ms an item, for the last 20"
    yield "A 500-item loop on an instant model", figure, f"the first 20, {first:.1f} ms ({last / first:.2f} times)"
    bid.stop()
    yield "That loop's snapshots", f"{(bid.home / 'snapshots.db').stat().st_size / 2**20:.1f} MB", ""


def counting_flow(bid: Bid, rounds: int) -> Path:
    """A flow of ten programs, repeated."""
    steps = [f"{{ name = 's{number}', run = ['true'] }}" for number in range(9)]
    steps.append(f"{{ name = 'end', run = ['true'], repeat = {{ from = 's0', until = 'false', times = {rounds} }} }}")
    file = bid.root / f"flow-{rounds}.toml"
    file.write_text(f"step = [{', '.join(steps)}]")
    return file


def long_flow(bench: Bench) -> Rows:
    bid, costs = bench.bid(), []
    for rounds in (100, 1000):
        began = time.perf_counter()
        ran = bid.cli("flow", "run", counting_flow(bid, rounds), "--json", "--dir", bid.folder(), check=False)
        assert json.loads(ran)["reason"] == "loop_exhausted", ran
        costs.append((time.perf_counter() - began) * 100 / rounds)
    beside = f"of 1,000, {costs[0]:.1f} ms ({costs[1] / costs[0]:.2f} times)"
    yield "A flow of 10,000 programs", f"{costs[1]:.1f} ms a step", beside


def busy(bench: Bench) -> Rows:
    bid = bench.bid()
    task, project = bid.submit(), bid.folder()
    bid.drain(1)
    for number in range(2000):
        (project / str(number)).write_bytes(os.urandom(2**20))
    for number in range(100_000):
        (bid.home / "runs" / task / f"litter-{number}").touch()
    os.sync()
    idle_ms = median_ms(lambda: bid.cli("task", "status", task), 101)
    loads: dict[str, list[object]] = {
        "`record clean` of its 100,000 files": ["record", "clean"],
        "a 2 GB copy and its snapshot": ["run", "Do nothing", "--executor=noop", "--isolate", "--dir", project],
        "a busy flow": ["flow", "run", counting_flow(bid, 100), "--dir", bid.folder()],
    }

    def during(name: str, work: Callable[[], object]) -> tuple[str, str, str]:
        times = []
        with ThreadPoolExecutor() as pool:
            load = pool.submit(work)
            while not load.done():
                times.append(median_ms(lambda: bid.cli("task", "status", task), 1))
        load.result()
        median = statistics.median(times)
        figure = f"{median:.1f} ms, the slowest of {len(times)} {max(times):.0f} ms"
        return f"`task status` during {name}", figure, f"idle, {idle_ms:.1f} ms ({median / idle_ms:.1f} times)"

    for name, arguments in loads.items():
        yield during(name, partial(bid.cli, *arguments, check=False))
    alarm = time.time() + 15
    flows.submit(bid, 5000, f"until = '{datetime.fromtimestamp(alarm).astimezone().isoformat()}'")
    time.sleep(alarm - time.time())
    spool, pending = Spool(bid.home / "spool"), "/v1/tasks?limit=1&state=pending"
    yield during("the waking of 5,000 flows at once", lambda: until(lambda: not spool.get(pending), 0.05))


def viewer(bench: Bench) -> Rows:
    bid = bench.bid()
    flows.rate(bid, 10_000)
    project = bid.folder()
    (project / "table.py").write_text("".join(f"row_{n} = compute({n}, 'old')  # a line\n" for n in range(2500)))
    bid.executor("editor", "sed -i s/old/new/ table.py\n")
    task = json.loads(bid.cli("run", "Edit", "--executor=editor", "--json", "--dir", project))["id"]
    node = Lab(Path(shutil.which("node") or "node"), bench.folder())
    node.env["NODE_PATH"] = str(PROJECT / ".tools/web/node_modules")
    times = json.loads(node.cli(HERE / "viewer.cjs", bid.cli("view", "--read-only"), task))
    yield "The viewer opens on 10,000 tasks", f"{times['list']:.0f} ms", ""
    yield "The viewer opens a 5,000-line diff", f"{times['diff']:.0f} ms", ""


def postgres(bench: Bench) -> Rows:
    def runners(url: str, count: int, lease: int = 30) -> list[Bid]:
        return [cluster.join(bench.bid(), url, f"runner-{number}", lease) for number in range(count)]

    server = cluster.Postgres(bench.folder())
    bench.cleanup.callback(server.stop)
    loads = [
        ("nap", 6000, "a 100 ms sleep", "sleep = '100ms'", 1000),
        ("run", 1500, "one program", "run = ['true']", 12),
    ]
    for work, count, words, step, in_flight in loads:
        rates, beside = [], ""
        for size in (1, 3):
            group = runners(server.database(f"{work}_{size}"), size)
            rates.append(cluster.rate(group, count, step))
            for bid in group:
                bid.stop()
        if bench.peers:
            dbos, url = Lab(PEERS / "dbos/bin/python", bench.folder()), server.database(f"{work}_dbos")
            theirs = float(dbos.cli(HERE / "dbos_flows.py", count, in_flight, url, work))
            beside = f"DBOS {theirs:.0f} ({rates[0] / theirs:.1f} and {rates[1] / theirs:.1f} times)"
        figure = f"{rates[0]:.0f} a second on one Runner, {rates[1]:.0f} on three"
        yield f"PostgreSQL: {count:,} flows with {words}", figure, beside
    url = server.database("takeover")
    pair, leases = runners(url, 2, cluster.LEASE), []
    for number in range(6):
        time.sleep(cluster.LEASE)
        leases.append(cluster.takeover_leases(pair[number % 2], pair[1 - number % 2]))
    yield "PostgreSQL: from a Runner's death to its takeover", f"{max(leases):.2f} leases at worst, of 6", ""
    for bid in pair:
        bid.stop()
    for size in (1, 20):
        few, many = (server.entries_a_second(url, clients, size) for clients in (3, 100))
        yield (
            f"PostgreSQL: the counter, with {size} to a commit",
            f"{many:.0f} entries a second from 100",
            f"from 3, {few:.0f}",
        )
    # No Runner could read those tasks.
    server.sql(url, "DELETE FROM tasks")


EVERY_PART = (tasks, stored, snapshot, sleepers, tools, idle, flood, loop, long_flow, busy, viewer, postgres)
PARTS = {part.__name__: part for part in EVERY_PART}


def build() -> None:
    """Builds the archive and unpacks it, so that what is measured is what users install."""
    UNPACKED.mkdir(parents=True, exist_ok=True)
    subprocess.run([PROJECT / "installer/release.sh", TARGET], cwd=UNPACKED, check=True)
    subprocess.run(["tar", "xzf", f"bidctl-{TARGET}.tar.gz"], cwd=UNPACKED, check=True)


def install_peers() -> None:
    for name, package in (("agentbc", "agentbc==1.0.5a1"), ("dbos", "dbos==3.9.0")):
        subprocess.run([sys.executable, "-m", "venv", PEERS / name], check=True)
        subprocess.run([PEERS / name / "bin/pip", "install", "--quiet", package], check=True)
    if not (PEERS / "pueue").exists():
        flags = ["--quiet", "--yes", "-c", "conda-forge", "--prefix", str(PEERS / "pueue")]
        subprocess.run(["micromamba", "create", *flags, "pueue=4.0.3"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--no-peers", action="store_true", help="leave out AgentBC, pueue and DBOS")
    parser.add_argument("--program", type=Path, help="measure this bidctl, such as an earlier release, and build none")
    parser.add_argument("--ready", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.ready:
        if not args.program:
            build()
        if not args.no_peers:
            install_peers()
        isolate = ["unshare", "-n" if os.geteuid() == 0 else "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        os.execvp("unshare", [*isolate, sys.executable, "-B", *sys.argv, "--ready"])
    program = (args.program or UNPACKED / "bidctl").resolve()
    print("| Work | BID | Beside |\n|---|---|---|")
    for name in args.only or PARTS:
        with ExitStack() as cleanup:
            for row in PARTS[name](Bench(cleanup, not args.no_peers, program)):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
