"""How many spans a second `POST /v1/traces` stores, beside Arize Phoenix, in batches as a stock exporter sends them.

Run it from the repository's root: python -m benchmarks.spans
"""

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from random import Random

import httpx2

from benchmarks import peers
from benchmarks.harness import backlog, installed, print_machine
from dashboard.demo.traced_agent import export_of, track_a_parcel
from sessions.domain.exact_json import Json
from tests.support.install import DIRECT
from tests.support.otlp_encoding import as_protobuf
from tests.support.programs import accepts_connections, eventually, free_port

TRACES_IN_A_SESSION = 2
BATCH = 512
RUNS_ON_EACH_SIDE = 3
START = 1_793_700_000
_PHOENIX_OFFLINE = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_MAX_SPANS_QUEUE_SIZE": "1000000",  # Or it would refuse what it has no time for.
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=500)
    parser.add_argument("--alone", action="store_true", help="leave Phoenix out")
    options, random = parser.parse_args(), Random(1)
    spans = [
        span
        for number in range(options.traces)
        for span in track_a_parcel(
            random, START + number * 30, f"parcel-{number // TRACES_IN_A_SESSION}", is_found=bool(number % 10)
        )
    ]
    warm_up = track_a_parcel(random, START, "warm-up", is_found=True)
    # Its runs last seconds and Phoenix's minutes, in which the machine's speed changes. So they go on both sides.
    rates = [_watchbill(warm_up, spans, options.traces) for _ in range(RUNS_ON_EACH_SIDE)]
    theirs = None if options.alone else _phoenix(warm_up, spans)
    rates += [_watchbill(warm_up, spans, options.traces) for _ in range(RUNS_ON_EACH_SIDE)]
    ours, spread = statistics.median(rates), f"{min(rates):,.0f} to {max(rates):,.0f}"
    print(f"Watchbill: a median of {ours:,.0f} spans a second ({spread}), for {len(spans):,}")
    if theirs:
        print(f"{peers.PHOENIX}: {theirs:,.0f} a second. Watchbill is {ours / theirs:.1f} times as fast.")
    print_machine()


def _watchbill(warm_up: list[Json], spans: list[Json], traces: int) -> float:
    with installed() as install, install.api("ingest") as client:
        install.serve()
        rate = _rate(client, install.url, warm_up, spans, lambda _: not backlog(install))
        assert install.sql("SELECT count(*) FROM agent_sessions_task WHERE status = 'completed'") == traces + 1
        return rate


def _phoenix(warm_up: list[Json], spans: list[Json]) -> float:
    """It replies before it stores, so its clock runs until its table has every span."""
    with installed() as place, httpx2.Client(**DIRECT) as client:
        database = place.env.get("DATABASE_URL", "").replace("postgres://", "postgresql://")
        (place.folder / "home").mkdir()
        env = os.environ | _PHOENIX_OFFLINE | {"PHOENIX_WORKING_DIR": str(place.folder), "PYTHONPATH": ""}
        env |= {"PHOENIX_SQL_DATABASE_URL": database or f"sqlite:///{place.folder}/home/watchbill.sqlite3"}
        env |= {"PHOENIX_PORT": str(place.port), "PHOENIX_GRPC_PORT": str(free_port())}
        server = subprocess.Popen([peers.phoenix(), "serve"], env=env, stdout=subprocess.DEVNULL)
        place.processes.append(server)
        eventually(lambda: accepts_connections(place.port) or server.poll() is not None, seconds=300)
        return _rate(client, place.url, warm_up, spans, lambda sent: place.sql("SELECT count(*) FROM spans") == sent)


def _rate(
    client: httpx2.Client, url: str, warm_up: list[Json], spans: list[Json], is_stored: Callable[[int], bool]
) -> float:
    def seconds_to_store(some: list[Json], total: int) -> float:
        bodies = [as_protobuf(export_of(some[start : start + BATCH])) for start in range(0, len(some), BATCH)]
        began = time.monotonic()
        for body in bodies:
            reply = client.post(f"{url}/v1/traces", content=body, headers={"Content-Type": "application/x-protobuf"})
            assert (reply.status_code, reply.content) == (200, b"")
        eventually(lambda: is_stored(total), seconds=3600)
        return time.monotonic() - began

    seconds_to_store(warm_up, len(warm_up))
    return len(spans) / seconds_to_store(spans, len(warm_up) + len(spans))


if __name__ == "__main__":
    main()
