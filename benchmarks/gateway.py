"""What the gateway adds to a request, beside a direct connection and LiteLLM's proxy.

Run it from the repository's root: python -m benchmarks.gateway
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import resource
import secrets
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
from aiohttp import web

from benchmarks import peers
from benchmarks.harness import backlog, installed, print_machine
from dashboard.demo.simulator.response_events import events_of
from tests.support.install import Install
from tests.support.programs import accepts_connections, eventually, free_port

MODEL, KEY, CLIENTS, SECONDS, TIMED = "gpt-5.4", "sk-benchmark-key", 4, 10, 100
ANSWER = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "A short answer."}]}
REFUND = {"type": "function_call", "name": "refund", "arguments": '{"amount": 900}'}
USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
WARM_UP_SECONDS = 2


class Target(NamedTuple):
    name: str
    address: str
    key: str
    pid: int
    backlog: Callable[[], int] = lambda: 0
    """How many sessions it has stored and not yet projected."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--held", type=int, default=1000)
    parser.add_argument("--rate-only", action="store_true", help="measure only requests a second")
    options, port = parser.parse_args(), free_port()
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    (upstream := multiprocessing.Process(target=_serve_upstream, args=(port,), daemon=True)).start()
    direct = f"http://127.0.0.1:{port}/v1"
    with installed() as install:
        install.env["OPENAI_API_KEY"] = KEY
        install.run("upstream", "add", "main", "--base-url", direct)
        (install.folder / "policy.yaml").write_text("rules: [{name: Refunds, tool: refund, action: review}]")
        install.run("policy", "load", "policy.yaml")
        install.add_user("viewer", "viewer")
        key, server, gateway = install.add_key("gateway"), install.serve(), f"{install.url}/gateway/main/v1"

        def measure(target: Target) -> None:
            if not options.rate_only:
                asyncio.run(_latency(target))
            asyncio.run(_rate(target))

        measure(Target("Direct", direct, KEY, upstream.pid or 0))
        with _litellm(peers.litellm(), direct, install.folder) as litellm:
            measure(litellm)
        measure(Target("Watchbill", gateway, key, server.pid, lambda: backlog(install)))
        if not options.rate_only:
            asyncio.run(_crowd(install, gateway, key, server.pid, options.streams, options.held))
    print_machine()


def _serve_upstream(port: int) -> None:
    async def answer(request: web.Request) -> web.StreamResponse:
        body, name = await request.json(), secrets.token_hex(16)
        item = REFUND | {"call_id": f"call_{name}"} if body["input"] == "Refund" else ANSWER
        reply = {"id": f"resp_{name}", "object": "response", "model": MODEL, "status": "completed", "usage": USAGE}
        reply |= {"created_at": int(time.time()), "output": [item | {"id": f"item_{name}", "status": "completed"}]}
        if not body.get("stream"):
            return web.json_response(reply)
        await (stream := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
        for event in events_of(reply):
            await stream.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
            if body["input"] == "Stall" and event["type"].endswith("delta"):
                await asyncio.Future()
        return stream

    (application := web.Application()).router.add_post("/v1/responses", answer)
    web.run_app(application, host="127.0.0.1", port=port, print=None, access_log=None)


@contextmanager
def _litellm(command: Path, upstream: str, folder: Path) -> Iterator[Target]:
    model = {"model_name": MODEL, "litellm_params": {"model": f"openai/{MODEL}", "api_base": upstream, "api_key": KEY}}
    (config := folder / "litellm.yaml").write_text(json.dumps({"model_list": [model]}))
    env, port = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY}, free_port()
    arguments = [command, "--config", config, "--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
    with subprocess.Popen(arguments, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: accepts_connections(port), seconds=180)
            yield Target("LiteLLM", f"http://127.0.0.1:{port}/v1", KEY, process.pid)
        finally:
            process.kill()


def _client(address: str, key: str) -> aiohttp.ClientSession:
    headers, timeout = {"Authorization": f"Bearer {key}"}, aiohttp.ClientTimeout()
    return aiohttp.ClientSession(
        f"{address}/", headers=headers, timeout=timeout, connector=aiohttp.TCPConnector(limit=0), raise_for_status=True
    )


async def _milliseconds(client: aiohttp.ClientSession, *, stream: bool) -> float:
    """To the first token of a stream, or to the end of a whole reply."""
    began, first = time.perf_counter(), 0.0
    async with client.post("responses", json={"model": MODEL, "input": "Hi", "stream": stream}) as reply:
        async for line in reply.content:
            first = first or (time.perf_counter() if b"output_text.delta" in line else 0)
    return ((first if stream else time.perf_counter()) - began) * 1000


async def _latency(target: Target) -> None:
    async with _client(target.address, target.key) as client:

        async def median(*, stream: bool) -> float:
            return statistics.median([await _milliseconds(client, stream=stream) for _ in range(TIMED + 20)][20:])

        token, whole = await median(stream=True), await median(stream=False)
    print(f"{target.name}: first token {token:.1f} ms, whole reply {whole:.1f} ms")


async def _rate(target: Target) -> None:
    """The clock runs until every request is projected, so that work which is put off still counts."""
    async with _client(target.address, target.key) as client:

        async def count(until: float) -> int:
            done = 0
            while time.monotonic() < until:
                await _milliseconds(client, stream=False)
                done += 1
            return done

        for seconds in (WARM_UP_SECONDS, SECONDS):
            began, used = time.monotonic(), _processor_seconds(target.pid)
            done = sum(await asyncio.gather(*(count(began + seconds) for _ in range(CLIENTS))))
            eventually(lambda: not target.backlog(), seconds=120)
            took, used = time.monotonic() - began, _processor_seconds(target.pid) - used
    each = f"{used / done * 1000:.1f} ms of its process's CPU each"
    print(f"{target.name}: {done / took:.0f} requests a second ({done} in {took:.1f} s), {each}")


def _processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def _crowd(install: Install, address: str, key: str, pid: int, streams: int, held: int) -> None:
    async with _client(address, key) as client:
        opened: list[Any] = []
        for start in range(0, streams + held, 20):
            inputs = ["Stall" if n < streams else "Refund" for n in range(start, min(start + 20, streams + held))]
            bodies = ({"model": MODEL, "input": each, "stream": True} for each in inputs)
            opened += await asyncio.gather(*(client.post("responses", json=body) for body in bodies))
        eventually(lambda: install.sql("SELECT count(*) FROM dashboard_heldreply") == held, seconds=600)
        await asyncio.sleep(10)
        viewer, pages = install.signed_in("viewer"), []
        for page in ("", "sessions/", "approvals/"):
            times = [viewer.get(f"/p/default/{page}").raise_for_status().elapsed.total_seconds() for _ in range(11)]
            pages.append(f"/{page} {statistics.median(times) * 1000:.0f} ms")
        memory = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 10**6
        print(f"With {streams} open streams and {held} held calls: {memory:.0f} MB; {', '.join(pages)}")


if __name__ == "__main__":
    main()
