"""dbos_conversations.py COUNT AT_ONCE ENDPOINT: DBOS on SQLite runs one-tool conversations. Prints their rate."""

import json
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dbos import DBOS  # type: ignore[import-not-found]


def ask(endpoint: str, messages: list[Any]) -> Any:
    with urllib.request.urlopen(endpoint, json.dumps({"messages": messages}).encode()) as response:
        return json.load(response)["choices"][0]["message"]


def act() -> str:
    return subprocess.check_output(["true"], text=True)


def main(count: int, at_once: int, endpoint: str) -> None:
    DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "log_level": "ERROR"})
    ask_step, act_step = DBOS.step()(ask), DBOS.step()(act)

    def converse(number: int) -> Any:
        messages = [{"role": "user", "content": f"Act {number}"}]
        while "tool_calls" in (message := ask_step(endpoint, messages)):
            messages += [message, {"role": "tool", "content": act_step()}]
        return message["content"]

    workflow = DBOS.workflow()(converse)
    DBOS.launch()
    began = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        assert list(pool.map(workflow, range(count))) == ["Done."] * count
    print(count / (time.perf_counter() - began))
    DBOS.destroy()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
