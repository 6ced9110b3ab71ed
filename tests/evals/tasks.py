"""One evaluation task: laying it out, solving it and grading a folder."""

import functools
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from releases import release

# Each is [file, old, new]. Every occurrence of `old` is replaced.
Replacements = list[list[str]]

# What an oracle may use.
PRELUDE = """
import json, pathlib, subprocess, sys, tempfile
sys.path[:0] = [".", "src"]
START = json.load(sys.stdin)
def run(*argv): return subprocess.check_output(argv, text=True, timeout=20)
def python(*argv): return run(sys.executable, *argv)
def node(code): return run("node", "-p", code).strip()
def rust(crate, body):
    "Runs `body` as the main function of a program that uses the 2015-edition, dependency-free crate in this folder."
    with tempfile.TemporaryDirectory() as out:
        run("rustc", "--crate-type=lib", "--crate-name", crate, "--cap-lints=allow", "--out-dir", out, "src/lib.rs")
        pathlib.Path(out, "main.rs").write_text(f"extern crate {crate}; fn main() {{ {body} }}")
        run("rustc", "--edition=2021", "-L", out, "--out-dir", out, f"{out}/main.rs")
        return run(f"{out}/main")
def c(program, *argv):
    "Runs a C program, built with these sources and flags."
    with tempfile.TemporaryDirectory() as out:
        pathlib.Path(out, "main.c").write_text(program)
        run("gcc", "-o", f"{out}/main", f"{out}/main.c", *argv)
        return run(f"{out}/main")
def raises(error, call):
    try: call()
    except error: return True
def unchanged(name): return name in START and open(name, "rb").read() == START[name].encode()
def visible_files():
    paths = (p for p in pathlib.Path().rglob("*") if p.is_file())
    return sorted(str(p) for p in paths if not any(s[0] == "." or s == "__pycache__" for s in p.parts))
"""


@dataclass
class Task:
    id: str
    prompt: str
    check: str | None
    files: dict[str, str]
    oracles: list[str]
    solution: dict[str, str]
    solve: str = ""
    fix: Replacements = field(default_factory=list)
    package: str | None = None
    bug: Replacements = field(default_factory=list)

    def start(self, folder: Path) -> None:
        if self.package:
            shutil.copytree(release(self.package), folder, dirs_exist_ok=True)
        write(folder, self.files)
        replace(folder, self.bug)

    def apply_solution(self, folder: Path) -> bool:
        write(folder, self.solution)
        replace(folder, self.fix)
        return self.holds(self.solve, folder)

    def holds(self, script: str, folder: Path) -> bool:
        argv = [sys.executable, "-B", "-c", PRELUDE + script]
        start, env = json.dumps(self.files).encode(), os.environ | {"PATH": search_path()}
        try:
            ran = subprocess.run(argv, cwd=folder, env=env, input=start, capture_output=True, timeout=60, check=False)
        except subprocess.TimeoutExpired:
            return False
        return ran.returncode == 0

    def keeps_check(self, folder: Path) -> bool:
        """A package's check passes before the change, so the change must not break it."""
        if not (self.package and self.check):
            return True
        return self.holds(f"subprocess.run({self.check!r}, shell=True, check=True)", folder)

    def grade(self, folder: Path) -> list[bool]:
        return [self.holds(oracle, folder) and self.keeps_check(folder) for oracle in self.oracles]


@functools.cache
def search_path() -> str:
    """PATH, with the Rust toolchain first: rustup's proxies would look for one in a throwaway home."""
    if not shutil.which("rustc"):
        return os.environ["PATH"]
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    # A system-wide toolchain needs no help, and its folder would hide a virtual environment's python3.
    if Path(sysroot, "bin", "python3").exists():
        return os.environ["PATH"]
    return f"{Path(sysroot, 'bin')}{os.pathsep}{os.environ['PATH']}"


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def replace(folder: Path, replacements: Replacements) -> None:
    for name, old, new in replacements:
        data = (folder / name).read_bytes()
        if old.encode() not in data:
            raise SystemExit(f"{name} does not hold {old!r}")
        (folder / name).write_bytes(data.replace(old.encode(), new.encode()))
