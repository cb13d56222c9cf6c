"""Prints the seconds that a lookup, an insert and each scan take."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence

from tailwater_client import Client


def median(inputs: Sequence[str], work: Callable[[str], object]) -> float:
    times = []
    for text in inputs:
        started = time.perf_counter()
        work(text)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


task = json.loads(sys.argv[1])
with Client(task["server"]) as client:

    def look_up(key: str) -> None:
        assert len(list(client.execute(task["lookup"], [key]))) == 1

    def scan(query: str) -> None:
        with client.stream(query) as rows:
            assert sum(1 for _ in rows) == task["rows"]

    small = [median(task["keys"], look_up), median([task["insert"]] * len(task["keys"]), client.execute)]
    print(json.dumps(small + [median([query], scan) for query in task["scans"]]))
