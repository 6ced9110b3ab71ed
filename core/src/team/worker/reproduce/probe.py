"""Loads one module of a project, makes calls in it, and prints a report. `probe.rs` has the shapes of both ends."""

# Whatever the project raises is a result to report.
# ruff: noqa: BLE001
from __future__ import annotations

import sys

# Until the module is loaded, no file of the project's may stand in for one of the standard library's.
sys.path[:] = [entry for entry in sys.path if entry]

import builtins
import contextlib
import importlib
import io
import itertools
import json
import linecache
import math
import os
import random
import re
import runpy
import signal
import symtable
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

SECONDS_A_CALL = 3
LONGEST_VALUE = 200
MOST_ITEMS = 50
MOST_FRAMES = 40

ROOT = os.getcwd() + os.sep


class OutOfTime(BaseException):
    """Not an Exception, so that the project's own handlers let it through."""


def on_alarm(_signal: int, _frame: FrameType | None) -> None:
    raise OutOfTime(f"no result in {SECONDS_A_CALL} seconds")


def undefined_names(source: str) -> list[str]:
    """A name that is bound in any scope counts as defined, so this misses some faults and invents none."""
    tables = [symtable.symtable(source, "module", "exec")]
    for table in tables:
        tables.extend(table.get_children())
    symbols = [symbol for table in tables for symbol in table.get_symbols()]
    bound = {it.get_name() for it in symbols if it.is_assigned() or it.is_imported() or it.is_parameter()}
    used = {it.get_name() for it in symbols if it.is_referenced() and it.get_name()[0].isalpha()}
    return [] if "import *" in source else sorted(used - bound - {*dir(builtins), "WindowsError"})


def load(path: Path) -> dict[str, Any]:
    """Imports the module as its package would. The names of its packages, and their contents, are in scope too."""
    parts = [] if path.stem == "__init__" else [path.stem]
    folder = path.parent
    while (folder / "__init__.py").exists():
        parts.insert(0, folder.name)
        folder = folder.parent
    sys.path[:0] = [str(folder), ROOT]
    if not all(part.isidentifier() for part in parts):
        return runpy.run_path(str(path))
    # The project's module may have the name of one that this script uses.
    for name in [name for name in sys.modules if name.split(".")[0] == parts[0]]:
        del sys.modules[name]
    modules = [importlib.import_module(".".join(parts[: end + 1])) for end in range(len(parts))]
    names: dict[str, Any] = dict(zip(parts, modules))
    for module in modules:
        names.update(vars(module))
    return names


def tidy(text: str) -> str:
    """Drops addresses, which differ between runs and would pass for a change in behaviour."""
    return re.sub(r" at 0x[0-9a-f]+", "", text).replace(ROOT, "")[:LONGEST_VALUE]


def explain(error: BaseException) -> str:
    return tidy(f"{type(error).__name__}: {error}")


def evaluate(code: str | CodeType, names: dict[str, Any]) -> Any:
    value = eval(code, dict(names))
    return list(itertools.islice(value, MOST_ITEMS)) if isinstance(value, Iterator) else value


def is_equal(value: Any, expected: Any) -> bool:
    if isinstance(value, float) and isinstance(expected, float):
        return math.isclose(value, expected)
    return bool(value == expected)


def is_deliberate(error: BaseException) -> bool:
    """Whether the project has a raise statement where the error began."""
    step = error.__traceback__
    while step and step.tb_next:
        step = step.tb_next
    if not step or not step.tb_frame.f_code.co_filename.startswith(ROOT):
        return False
    return bool(re.search(r"\b(raise|assert)\b", linecache.getline(step.tb_frame.f_code.co_filename, step.tb_lineno)))


def run(call: dict[str, Any], names: dict[str, Any]) -> dict[str, Any]:
    expects = call["expects"] or {}
    # The project's lines that ran, the latest last.
    ran: dict[tuple[str, int], None] = {}

    def trace(frame: FrameType, event: str, _argument: object) -> Any:
        place = frame.f_code.co_filename, frame.f_lineno
        if not place[0].startswith(ROOT):
            return None
        if event == "line":
            ran.pop(place, None)
            ran[place] = None
        return trace

    printed = io.StringIO()
    result: dict[str, Any] = {}
    random.seed(0)
    signal.alarm(SECONDS_A_CALL)
    try:
        with contextlib.redirect_stdout(printed):
            result["invalid"] = True
            code = compile(call["code"], "<call>", "eval")
            expected = evaluate(expects["value"], names) if "value" in expects else None
            result["invalid"] = False
            sys.settrace(trace)
            value = evaluate(code, names)
            sys.settrace(None)
            result["holds"] = "value" in expects and is_equal(value, expected)
            output = f", and prints {printed.getvalue()!r}" if printed.getvalue() else ""
            result["value"] = tidy(repr(value) + output)
    except BaseException as error:
        sys.settrace(None)
        result["error"] = explain(error)
        result["deliberate"] = is_deliberate(error)
        result["holds"] = expects.get("error", "").split(".")[-1] in [kind.__name__ for kind in type(error).__mro__]
        # The sandbox forbids writing and sockets, which says nothing of the code.
        result["invalid"] |= isinstance(error, OSError) and error.errno is not None
    signal.alarm(0)
    result["ran"] = [{"path": name[len(ROOT) :], "line": number} for name, number in list(ran)[-MOST_FRAMES:]]
    return result


def examine(path: Path, calls: list[dict[str, Any]]) -> dict[str, Any]:
    report: dict[str, Any] = {}
    try:
        source = path.read_text(encoding="utf-8-sig")
        compile(source, path.name, "exec")
        report["undefined"] = undefined_names(source)
    except SyntaxError as error:
        return {"error": explain(error), "unparsable": True}
    try:
        signal.alarm(5 * SECONDS_A_CALL)
        with contextlib.redirect_stdout(io.StringIO()):
            names = load(path)
        signal.alarm(0)
    except BaseException as error:
        return {**report, "error": explain(error)}
    return {**report, "loaded": True, "calls": [run(call, names) for call in calls]}


def main() -> None:
    request = json.load(sys.stdin)
    sys.argv = [request["path"]]
    signal.signal(signal.SIGALRM, on_alarm)
    report = examine(Path(ROOT, request["path"]), request["calls"])
    print(f"\n{request['marker']}{json.dumps(report)}", file=sys.__stdout__, flush=True)
    # Threads that the project has started must not keep the run going.
    os._exit(0)


main()
