import openai
import pytest

from dashboard.demo.simulator.service import API_KEY
from tests.client.support import REFUND, RESEARCH, Inbox
from tests.support.install import Install
from watchbill_client import Watchbill


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    install = Install(tmp_path_factory.mktemp("watchbill"))
    install.key = install.add_key("ingest,read,ask")
    install.serve()
    yield install
    install.stop()


@pytest.fixture
def simulator(simulator):
    simulator.scripts.update({script.request: script for script in (REFUND, RESEARCH)})
    simulator.behaviour.pace, simulator.behaviour.usage_delay = 0.001, 0
    return simulator


@pytest.fixture
def inbox():
    inbox = Inbox()
    yield inbox
    inbox.stop()


@pytest.fixture
def connect(inbox, tmp_path):
    """connect() is a Watchbill client that sends to the inbox, and takes the first usage that it reads as settled."""
    opened = []

    def open_one(url=inbox.url, key="wb_test", **options):
        opened.append(Watchbill(url, key, **{"spool_dir": tmp_path / "spool", "settle_time": 0} | options))
        return opened[-1]

    yield open_one
    for each in opened:
        each.close(0)


@pytest.fixture
def wb(connect):
    return connect()


@pytest.fixture
def async_sdk(simulator):
    return lambda **options: openai.AsyncOpenAI(api_key=API_KEY, base_url=simulator.base_url, max_retries=0, **options)
