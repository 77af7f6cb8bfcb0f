import shutil

import pytest

from dashboard.exports.models import reports_folder


@pytest.fixture(autouse=True)
def _no_reports_left_over():
    shutil.rmtree(reports_folder(), ignore_errors=True)
