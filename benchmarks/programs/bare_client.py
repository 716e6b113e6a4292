"""The floor: it reads no fixture, parses nothing and prints only its p95. Usage: bare_client.py URL CALLS AT_ONCE"""

import asyncio
import math
import sys
import time

import aiohttp


async def main(url, calls, concurrency):
    numbers, times = iter(range(calls)), []

    async def work():
        for number in numbers:
            body = {"query": f"who leads early rounds? {number}", "thread_id": f"t-{number}", "user_id": "bot"}
            started = time.perf_counter()
            async with session.post(url, json=body) as response:
                assert response.status == 200
                assert await response.read()
            times.append(time.perf_counter() - started)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(work() for _ in range(concurrency)))
    print(sorted(times)[math.ceil(calls * 0.95) - 1] * 1000)


asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
