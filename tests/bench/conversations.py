"""One-tool conversations with an instant model. Run as a program, this is that model, and it prints its port."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import flows
from lab import Bid, Spool, until

AT_ONCE = 16
TOOLS = "effect = [{ name = 'act', run = ['true'] }]"


def reply(request: bytes) -> bytes:
    call = {"id": "a", "type": "function", "function": {"name": "act", "arguments": "{}"}}
    has_result = any(message["role"] == "tool" for message in json.loads(request)["messages"])
    message = {"role": "assistant"} | ({"content": "Done."} if has_result else {"tool_calls": [call]})
    return json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            _, _, length = (await reader.readuntil(b"\r\n\r\n")).lower().partition(b"content-length: ")
            body = reply(await reader.readexactly(int(length.split(b"\r")[0]))) if length else b"{}"
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def serve() -> None:
    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@contextmanager
def instant_model() -> Iterator[str]:
    """Runs the model in a process of its own, and gives its endpoint."""
    with subprocess.Popen([sys.executable, "-B", __file__], stdout=subprocess.PIPE, text=True) as model:
        assert model.stdout
        try:
            yield f"http://127.0.0.1:{model.stdout.readline().strip()}/v1/chat/completions"
        finally:
            model.kill()


def rate(bid: Bid, count: int, endpoint: str) -> float:
    for key, value in (
        ("max_parallel", AT_ONCE),
        ("executor.local.max_parallel", AT_ONCE),
        ("executor.local.endpoint", endpoint),
    ):
        bid.cli("config", "set", key, value)
    submissions = [{"prompt": "Act", "tools": TOOLS, "dir": str(bid.folder())} for _ in range(count)]
    spool, began = Spool(bid.home / "spool"), time.perf_counter()
    flows.post_all(bid, submissions)
    until(lambda: not any(spool.get(f"/v1/tasks?limit=1&state={state}") for state in ("pending", "running")), 0.05)
    took = time.perf_counter() - began
    done = spool.get(f"/v1/tasks?limit={count}&state=completed")
    assert len(done) == count and all(task["effects"][0]["state"] == "done" for task in done)
    return count / took


if __name__ == "__main__":
    asyncio.run(serve())
