"""Many flows at once, over the spool."""

import asyncio
import json
import time
from collections.abc import Sequence

from lab import Bid, Spool, until

CONNECTIONS = 64


def submit(bid: Bid, count: int, step: str) -> None:
    post_all(bid, [{"flow": True, "prompt": f"step = [{{ name = 'nap', {step} }}]", "dir": str(bid.folder())}] * count)


def post_all(bid: Bid, submissions: Sequence[object]) -> None:
    spool = bid.home / "spool"
    head = f"POST /v1/tasks HTTP/1.1\r\nHost: bid\r\nAuthorization: Bearer {(spool / 'token').read_text()}\r\n"
    left = map(json.dumps, submissions)

    async def client() -> None:
        reader, writer = await asyncio.open_unix_connection(spool / "socket")
        for body in left:
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            reply = await reader.readuntil(b"\r\n\r\n")
            content = await reader.readexactly(int(reply.split(b"content-length: ")[1].split(b"\r")[0]))
            assert reply.startswith(b"HTTP/1.1 200"), content
        writer.close()

    async def clients() -> None:
        await asyncio.gather(*(client() for _ in range(CONNECTIONS)))

    asyncio.run(clients())


def drain(bid: Bid) -> None:
    spool = Spool(bid.home / "spool")
    until(lambda: not spool.get("/v1/tasks?limit=1&state=pending"), 0.05)
    assert not any(spool.get(f"/v1/tasks?limit=1&state={state}") for state in ("failed", "needs_recovery"))


def rate(bid: Bid, count: int) -> float:
    began = time.perf_counter()
    submit(bid, count, "sleep = '100ms'")
    drain(bid)
    return count / (time.perf_counter() - began)
