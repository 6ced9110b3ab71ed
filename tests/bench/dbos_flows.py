"""dbos_flows.py COUNT IN_FLIGHT DATABASE nap|run: DBOS runs workflows of one step. Prints their rate."""

import asyncio
import subprocess
import sys
import time

from dbos import DBOS  # type: ignore[import-not-found]


def run_program() -> None:
    subprocess.run(["true"], check=True)


async def main(count: int, in_flight: int, database: str, work: str) -> None:
    DBOS(config={"name": "bench", "system_database_url": database, "log_level": "ERROR"})

    async def program() -> None:
        await asyncio.to_thread(run_program)

    step = DBOS.step()(program)

    async def flow() -> None:
        await (DBOS.sleep_async(0.1) if work == "nap" else step())

    workflow, room = DBOS.workflow()(flow), asyncio.Semaphore(in_flight)
    DBOS.launch()

    async def one() -> None:
        async with room:
            await workflow()

    began = time.perf_counter()
    await asyncio.gather(*(one() for _ in range(count)))
    print(count / (time.perf_counter() - began))
    DBOS.destroy()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4]))
