import pytest

from dashboard.demo.simulator.service import API_KEY


@pytest.fixture
def environment(server, simulator, tmp_path):
    """The variables that keep an example on loopback, and out of the user's folders."""
    simulator.behaviour.pace, simulator.behaviour.usage_delay = 0.001, 0
    return {
        "OPENAI_API_KEY": API_KEY,
        "OPENAI_BASE_URL": simulator.base_url,
        "WATCHBILL_URL": server.url,
        "WATCHBILL_KEY": server.key,
        "HOME": str(tmp_path),
        "XDG_STATE_HOME": str(tmp_path),
        "no_proxy": "*",
    }
