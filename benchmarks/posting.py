"""Clients that post sessions a batch at a time. They are light, since they share the cores with the server."""

import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle

from benchmarks import workload

CLIENTS = 8


def batches(sessions: int, size: int, first: int = 0) -> list[list[bytes]]:
    """For each client, its requests. It sends its sessions one after another."""
    each = max(sessions // CLIENTS, 1)
    lines = [list(workload.lines(each, first=first + number * each)) for number in range(CLIENTS)]
    return [[b"".join(own[start : start + size]) for start in range(0, len(own), size)] for own in lines]


def post(work: list[list[bytes]], key: str, ports: Sequence[int]) -> tuple[int, float]:
    """Return how many records were stored, and when the first was sent. The clients are shared out among the ports."""

    def send(bodies: list[bytes], port: int) -> int:
        stored = 0
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for body in bodies:
                connection.request("POST", "/api/v1/events", body, {"Authorization": f"Bearer {key}"})
                reply = connection.getresponse()
                assert reply.status == 200, reply.read()
                stored += json.load(reply)["stored"]
        return stored

    with ThreadPoolExecutor(CLIENTS) as clients:
        began = time.monotonic()
        return sum(clients.map(send, work, cycle(ports))), began
