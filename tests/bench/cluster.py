"""Runners on a PostgreSQL server of their own, and what its one counter can take."""

import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import flows
from lab import Bid, Spool, until

NOBODY = 65534
PORT = 5432
LEASE = 2
# One commit of a Runner: so many new tasks, each with an entry of the usual size.
BATCH = """
SELECT * FROM write_all('r' || :client_id, 1, nextval('serials'), (
    SELECT jsonb_agg(jsonb_build_object(
        'write', 'append', 'task', id, 'code', id, 'iteration', 1, 'state', 'pending', 'unsettled', true,
        'holds_folder', false, 'entries', jsonb_build_array(
            jsonb_build_object('number', 1, 'body', repeat('b', 200), 'content', repeat('c', 300)))))
    FROM (SELECT gen_random_uuid()::text AS id FROM generate_series(1, :size)) AS new));
"""


class Postgres:
    """With Debian's programs and the default settings, so that every commit is synced."""

    def __init__(self, root: Path) -> None:
        self.root, self.programs = root, max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.user = NOBODY if os.geteuid() == 0 else None
        os.chown(root, self.user or -1, -1)
        self.run("initdb", "-D", "data", "-U", "bid", "-E", "UTF8", "--locale=C.UTF-8")
        self.run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-k {root} -c max_connections=150", "start")

    def run(self, program: str, *arguments: str, stdin: str = "") -> str:
        argv = [str(self.programs / program), *arguments]
        ran = subprocess.run(
            argv, cwd=self.root, user=self.user, input=stdin, capture_output=True, text=True, check=False
        )
        assert not ran.returncode, ran
        return ran.stdout.strip()

    def sql(self, url: str, sql: str) -> str:
        return self.run("psql", "-XAtq", "-c", sql, url)

    def database(self, name: str) -> str:
        self.sql(f"postgresql://bid@127.0.0.1:{PORT}/postgres", f"CREATE DATABASE {name}")
        return f"postgresql://bid@127.0.0.1:{PORT}/{name}"

    def stop(self) -> None:
        self.run("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def entries_a_second(self, url: str, runners: int, size: int) -> float:
        """Clients that do nothing but commit, each under a Runner's name."""
        rows = "SELECT 'r' || n, '', 1, 0, '1h', now(), now(), false, '', '' FROM generate_series(0, 99) AS n"
        self.sql(url, f"CREATE SEQUENCE IF NOT EXISTS serials; INSERT INTO runners {rows} ON CONFLICT DO NOTHING")
        report = self.run("pgbench", "-n", "-f", "-", f"-c{runners}", "-T5", f"-Dsize={size}", url, stdin=BATCH)
        return float(re.findall(r"tps = ([\d.]+)", report)[0]) * size


def join(bid: Bid, url: str, name: str, lease: int = 30) -> Bid:
    bid.stop()
    (bid.root / "store.url").write_text(url)
    for key, value in (("store.url_file", bid.root / "store.url"), ("runner.name", name), ("runner.lease", lease)):
        bid.cli("config", "set", key, value)
    bid.cli("store", "init")
    bid.start()
    return bid


def rate(runners: list[Bid], count: int, step: str) -> float:
    """Each Runner is handed its share of the flows, and any may run any of them."""
    flow = {"flow": True, "prompt": f"step = [{{ name = 'a', {step} }}]", "managed": True, "anywhere": True}
    env = {"PATH": "/usr/bin:/bin"}
    began = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda bid: flows.post_all(bid, [flow | {"env": env}] * (count // len(runners))), runners))
    spool = Spool(runners[0].home / "spool")
    until(lambda: not any(spool.get(f"/v1/tasks?limit=1&state={state}") for state in ("pending", "running")), 0.05)
    flows.drain(runners[0])
    return count / (time.perf_counter() - began)


def takeover_leases(lost: Bid, heir: Bid) -> float:
    """From the kill of a Runner until its flow is another's."""
    (lost.root / "flow.toml").write_text("step = [{ name = 'a', sleep = '1h' }]")
    task = lost.cli("flow", "submit", "flow.toml", "--managed", "--anywhere")
    spool = Spool(heir.home / "spool")
    first = spool.get(f"/v1/tasks/{task}")["runner"]
    os.kill(lost.pid, signal.SIGKILL)
    began = time.perf_counter()
    until(lambda: spool.get(f"/v1/tasks/{task}")["runner"] != first, 0.01)
    took = time.perf_counter() - began
    lost.start()
    return took / LEASE
