import os
import signal
from contextlib import contextmanager, suppress

import httpx2

from tests.support.captures import T0, at, command, lines
from tests.support.install import PASSWORD

QUESTION = {"session_id": "sess_1", "call_id": "call_1", "tool": "pay", "arguments": {}}


@contextmanager
def suspended(*process_ids):
    def send(number):
        for process_id in process_ids:
            with suppress(ProcessLookupError):
                os.kill(process_id, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def capture(*names, **fields):
    return lines(*(at(T0, command(name, **fields)) for name in names))


def health(install):
    return httpx2.get(f"{install.url}/healthz", timeout=60, trust_env=False)


def sign_in(install, name, password=PASSWORD):
    with httpx2.Client(base_url=install.url, timeout=60, trust_env=False) as client:
        client.get("/accounts/login/")
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        return client.post("/accounts/login/", data={"login": name, "password": password})


def refusal(reply):
    return reply.status_code, reply.json()["code"], reply.headers["Retry-After"]
