"""Keep a throwaway deployment busy while its processes are killed, then check what it kept. See `make soak`."""

import os
import shutil
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from random import Random

from dashboard.demo.simulator.server import Simulator
from tests import environment
from tests.soak import checks
from tests.soak.deployment import Deployment
from tests.soak.evidence import read_store
from tests.soak.traffic import Traffic
from tests.support.programs import eventually, postgresql, redis

FEWEST_KILLS, FAULTS_SHOWN = 4, 5
UNFINISHED = "agent_sessions_upload WHERE status <> 'done'"


def main():
    parser = ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="chooses the victims, the pauses and the work")
    options = parser.parse_args()
    if options.kills < FEWEST_KILLS:
        parser.error(f"Memory is compared by quarters of the run, so it needs at least {FEWEST_KILLS} kills.")
    folder = Path(tempfile.mkdtemp(prefix="watchbill-soak-"))
    print(f"The processes' logs are in {folder}, which is kept unless every check passes.", flush=True)
    with postgresql() as database, redis() as broker, Simulator() as simulator:
        os.environ.update(DATABASE_URL=database, REDIS_URL=broker)
        deployment = Deployment(folder, simulator, broker)
        try:
            told = soak(deployment, options.kills, options.seed)
            stored = read_store(deployment)
        finally:
            deployment.stop()
    faults = checks.faults_by_check(told, stored, deployment.memory, options.kills)
    report(deployment, told, faults)
    if any(faults.values()):
        sys.exit(1)
    shutil.rmtree(folder)


def soak(deployment, kills, seed):
    deployment.start_all()
    traffic, random, began = Traffic(deployment, seed), Random(seed), time.monotonic()
    with traffic.flowing():
        for number in range(1, kills + 1):
            deployment.kill_one(random)
            wait_for_work(traffic.told, number)
            if number % 10 == 0 or number == kills:
                memory = " and ".join(f"{samples[-1]:.0f}" for samples in deployment.memory.values())
                print(f"{number} kills in {time.monotonic() - began:.0f} s. The spared use {memory} MiB.", flush=True)
    settle(deployment, traffic.told)
    deployment.require_all_alive()
    return traffic.told


def wait_for_work(told, kills):
    """On a slow machine the kills would outrun the clients. If those are stuck, the last check says so."""
    with suppress(AssertionError):
        eventually(lambda: not any(checks.enough_happened(told, kills)), seconds=5)


def settle(deployment, told):
    """Give the workers time to finish what the dead left. The checks name whatever they do not."""
    # As if the two minutes had passed after which an import is given to another worker.
    deployment.sql("UPDATE agent_sessions_upload SET touched_at = now() - interval '1 hour' WHERE status <> 'done'")
    with suppress(AssertionError):
        eventually(lambda: not deployment.sql(f"SELECT count(*) FROM {UNFINISHED}"), seconds=120)
    replies = "SELECT coalesce(array_agg(key), '{}') FROM agent_sessions_turn"
    with suppress(AssertionError):
        eventually(lambda: set(told.replies) <= set(deployment.sql(replies)), seconds=15)


def report(deployment, told, faults):
    print("\nKilled:", ", ".join(f"{name} {times} times" for name, times in deployment.kills.most_common()))
    for name, done in checks.work_in(told).items():
        print(f"{done:8,} {name}")
    for name, samples in deployment.memory.items():
        print("The {} process went from {:.1f} to {:.1f} MiB.".format(name, *checks.early_and_late(samples)))
    print()
    for name, found in faults.items():
        print(f"FAILED  {name} ({len(found)} found)" if found else f"ok      {name}")
        for fault in found[:FAULTS_SHOWN]:
            print(f"          {fault}")


if __name__ == "__main__":
    try:
        main()
    finally:
        environment.pytest_unconfigure()
