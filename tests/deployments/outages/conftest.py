import pytest

from tests.support.install import Install


@pytest.fixture
def install(tmp_path, monkeypatch):
    """On SQLite, until a test names another database."""
    monkeypatch.delenv("DATABASE_URL", raising=False)
    install = Install(tmp_path)
    install.speed_up()
    yield install
    install.stop()
