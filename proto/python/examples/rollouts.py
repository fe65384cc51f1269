"""Prepares a task once, scores eight rollouts from it, and drops those that the machine spoilt.

    python rollouts.py IMAGE [--sabotage]

IMAGE needs python3. --sabotage kills one rollout's container with Docker, to show what becomes of it.
"""

import argparse
import asyncio
import contextlib
import subprocess
import uuid

import bulkhead

TEST = "from solution import median; assert median([3, 1, 2]) == 2; assert median([4, 1, 3, 2]) == 2.5"

# These stand in for what a model writes. Only the first is right.
ATTEMPTS = [
    "from statistics import median",
    "def median(values): return sorted(values)[len(values) // 2]",
]


async def score(rollout: bulkhead.AsyncSandbox, attempt: str) -> int | None:
    """Return 1 or 0, or None if the score means nothing."""
    passed = False
    async with rollout:
        with contextlib.suppress(bulkhead.SandboxNotRunning):
            await rollout.files.write("solution.py", attempt)
            passed = (await rollout.exec(["python3", "test.py"], timeout=60)).ok
        status = await rollout.status()
    if status.fault == "infrastructure":
        print(f"{rollout.name} dropped: {status.cause}")
        return None
    return int(passed)


async def main(image: str, sabotage: bool) -> None:
    run = {"run": uuid.uuid4().hex[:8]}
    async with bulkhead.AsyncClient() as client:
        async with await client.create(image, memory="256m", network="none", labels=run) as task:
            await task.files.write("test.py", TEST)
            rollouts = await task.fork(8)

        if sabotage:
            victim = await rollouts[0].status()
            subprocess.run(["docker", "kill", victim.container], check=True, stdout=subprocess.DEVNULL)

        scores = await asyncio.gather(*(score(rollout, ATTEMPTS[i % 2]) for i, rollout in enumerate(rollouts)))
        valid = [value for value in scores if value is not None]
        await client.save_report("report.html", run)
    print(f"{sum(valid)} of {len(valid)} rollouts passed; see report.html")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image")
    parser.add_argument("--sabotage", action="store_true")
    asyncio.run(main(**vars(parser.parse_args())))
