"""Evaluation tasks: reading them, laying them out and grading a folder.

In a task, `files` is the starting folder, `check` is the command that a user would give the agent, and
`oracle` is Python that the agent never sees. `solution` (files) or `solve` (Python) proves the oracle.
`filler` adds that many unrelated files, and `repeat` makes a long one.
"""

import ast
import gzip
import importlib.resources
import json
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

PRELUDE = """
import json, pathlib, subprocess, sys
sys.path.insert(0, ".")
START = json.load(sys.stdin)
def run(*argv): return subprocess.check_output(argv, text=True, timeout=20)
def python(*argv): return run(sys.executable, *argv)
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

    def holds(self, script: str, folder: Path) -> bool:
        argv = [sys.executable, "-B", "-c", PRELUDE + script]
        try:
            ran = subprocess.run(
                argv, cwd=folder, input=json.dumps(self.files).encode(), capture_output=True, timeout=60, check=False
            )
        except subprocess.TimeoutExpired:
            return False
        return ran.returncode == 0

    def grade(self, folder: Path) -> list[bool]:
        return [self.holds(oracle, folder) for oracle in self.oracles]


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def visible_tests(examples: list[tuple[str, str, list[str]]]) -> str:
    """A unittest file from each function's module, name and assertions."""
    lines = ["import unittest\n\n\nclass Examples(unittest.TestCase):"]
    for module, entry, assertions in examples:
        lines += [f"    def test_{entry}(self):", f"        from lib.{module} import {entry}"]
        lines += [f"        assert {text}" for text in assertions] + [""]
    return "\n".join(lines)


def from_humaneval(name: str, first: int, count: int) -> Task:
    """One stub file a problem. Two of its assertions are visible, and the oracle runs them all."""
    data = importlib.resources.files("human_eval").joinpath("data/HumanEval.jsonl.gz").read_bytes()
    task = Task(name, "", "python3 -m unittest -q", {}, [], {})
    examples = []
    for problem in map(json.loads, gzip.decompress(data).splitlines()[first : first + count]):
        entry = problem["entry_point"]
        task.files[f"lib/{entry}.py"] = problem["prompt"].lstrip() + "    raise NotImplementedError\n"
        task.solution[f"lib/{entry}.py"] = problem["prompt"] + problem["canonical_solution"]
        check = next(n for n in ast.parse(problem["test"]).body if isinstance(n, ast.FunctionDef) and n.name == "check")
        asserts = [ast.unparse(node.test) for node in check.body if isinstance(node, ast.Assert)]
        shown = [text.replace("candidate", entry) for text in asserts if "candidate" in text][:2]
        examples.append((entry, entry, shown))
        task.oracles.append(f"from lib.{entry} import *\n{problem['test']}\ncheck({entry})")
    task.prompt = f"Implement every stub as its docstring says: {', '.join(task.files)}. Do not change the tests."
    task.files["test_lib.py"] = visible_tests(examples)
    return task


def from_stubs(name: str, stubs: list[list[str]]) -> Task:
    """One long module a stub. The functions around it must stay as they are."""
    task = Task(name, "Do not change the tests. Implement these stubs:", "python3 -m unittest -q", {}, [], {})
    examples = []
    for number, (signature, docstring, shown, hidden) in enumerate(stubs, 1):
        entry, module = signature.split("(")[0], f"part_{number:02}"
        others = [f"def tariff_{n}(units):\n    return units * {n + number} + {number}\n" for n in range(90)]
        stub = f'def {signature}:\n    """{docstring}"""\n    raise NotImplementedError\n'
        task.files[f"lib/{module}.py"] = "\n\n".join([*others[:45], stub, *others[45:]])
        task.prompt += f"\n{number}. lib/{module}.py: `{entry}`, as its docstring says"
        examples.append((module, entry, [shown]))
        kept = f"all(globals()[f'tariff_{{n}}'](1) == n + {2 * number} for n in range(90))"
        task.oracles.append(f"from lib.{module} import *\nassert {shown}\nassert {hidden}\nassert {kept}")
    task.files["test_lib.py"] = visible_tests(examples)
    return task


def load(path: Path) -> list[Task]:
    tasks = []
    for row in tomllib.loads(path.read_text())["task"]:
        if "humaneval" in row:
            tasks.append(from_humaneval(row["id"], *row["humaneval"]))
            continue
        if "stubs" in row:
            tasks.append(from_stubs(row["id"], row["stubs"]))
            continue
        files = row.get("files", {})
        for n in range(row.get("filler", 0)):
            area = ("billing", "notify", "stock", "web")[n % 4]
            files[f"app/{area}/part_{n:02}.py"] = f"def {area}_step_{n}(value):\n    return value + {n}\n"
        if repeat := row.get("repeat"):
            files[repeat["path"]] = "".join(repeat["text"].format(n=n) for n in range(repeat["count"]))
        solution, solve = row.get("solution", {}), row.get("solve", "")
        tasks.append(Task(row["id"], row["prompt"], row.get("check"), files, [row["oracle"]], solution, solve))
    return tasks
