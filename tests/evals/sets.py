"""Reading a set of tasks: a .toml file, or EditEval's .jsonl.

In a task, `files` is the starting folder, `check` is the command that a user would give the agent, and
`oracle` is Python that the agent never sees. `solution` or `solve` (Python) proves the oracle.
`solution` is a table of whole files, or a list of [file, old, new] replacements.
`package` starts from a published release (see releases.py), and `bug` is a list of replacements made to the start.
`filler` adds that many unrelated files, and `repeat` makes a long one.
"""

import ast
import gzip
import importlib.resources
import json
import tomllib
from pathlib import Path
from typing import Any

from tasks import Task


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


def from_editeval(problem: dict[str, Any]) -> Task:
    """One short file, an instruction and no check. The oracle is the benchmark's own test."""
    context = problem.get("context") or ""
    context += "" if "{{Code}}" in context else "\n{{Code}}"
    program = f"{context}\n{problem['test']}\ncheck()"
    return Task(
        id=problem["task_id"].replace("/", "-"),
        prompt=f"In module.py: {problem['instruction']}",
        check=None,
        files={"module.py": problem["input"].strip() + "\n"},
        oracles=[f"exec({program!r}.replace('{{{{Code}}}}', open('module.py').read()), {{}})"],
        solution={"module.py": problem["output"]},
    )


def from_row(row: dict[str, Any]) -> Task:
    if "humaneval" in row:
        return from_humaneval(row["id"], *row["humaneval"])
    if "stubs" in row:
        return from_stubs(row["id"], row["stubs"])
    files = row.get("files", {})
    for n in range(row.get("filler", 0)):
        area = ("billing", "notify", "stock", "web")[n % 4]
        files[f"app/{area}/part_{n:02}.py"] = f"def {area}_step_{n}(value):\n    return value + {n}\n"
    if repeat := row.get("repeat"):
        files[repeat["path"]] = "".join(repeat["text"].format(n=n) for n in range(repeat["count"]))
    solution = row.get("solution", {})
    whole, fix = ({}, solution) if isinstance(solution, list) else (solution, [])
    return Task(
        id=row["id"],
        prompt=row["prompt"],
        check=row.get("check"),
        files=files,
        oracles=[row["oracle"]],
        solution=whole,
        solve=row.get("solve", ""),
        fix=fix,
        package=row.get("package"),
        bug=row.get("bug", []),
    )


def load(path: Path) -> list[Task]:
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".jsonl":
        return [from_editeval(json.loads(line)) for line in text.split("\n") if line.strip()]
    return [from_row(row) for row in tomllib.loads(text)["task"]]
