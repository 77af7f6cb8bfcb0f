import httpx2
import pytest

from tests.support.install import Install


@pytest.fixture
def install(tmp_path):
    install = Install(tmp_path, cold=True)
    yield install
    install.stop()


def test_an_empty_server_is_healthy_and_offers_a_link_to_the_first_account(install):
    server = install.serve()
    assert f"{install.url}/accounts/link/" in server.log.read_text()
    assert httpx2.get(f"{install.url}/healthz", trust_env=False).status_code == 200
