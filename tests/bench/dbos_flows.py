"""dbos_flows.py COUNT IN_FLIGHT: DBOS on SQLite runs workflows that sleep for 100 ms. Prints their rate."""

import asyncio
import sys
import time

from dbos import DBOS  # type: ignore[import-not-found]


async def nap() -> None:
    await DBOS.sleep_async(0.1)


async def main(count: int, in_flight: int) -> None:
    DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "log_level": "ERROR"})
    workflow, room = DBOS.workflow()(nap), asyncio.Semaphore(in_flight)
    DBOS.launch()

    async def one() -> None:
        async with room:
            await workflow()

    began = time.perf_counter()
    await asyncio.gather(*(one() for _ in range(count)))
    print(count / (time.perf_counter() - began))
    DBOS.destroy()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), int(sys.argv[2])))
