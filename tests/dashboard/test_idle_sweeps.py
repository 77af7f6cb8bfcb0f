"""On an idle store, a sweep does as much work after a long history as after a short one."""

from functools import partial

import pytest

from dashboard.celery import SWEEPS, app
from dashboard.operations import partial_verification
from dashboard.operations.integrity import sign_every_project
from sessions.access.models import Project
from sessions.log.segments import log_administration
from sessions.log.verify import count_seals
from tests.support.history import growth_with_history, start_history


@pytest.fixture(autouse=True)
def _one_finished_session(project, other_project, ask):
    Project.objects.update(retention_days=30)
    start_history(project, ask)


def test_no_sweep_reads_more_as_history_grows(project):
    app.loader.import_default_modules()
    assert growth_with_history(project, {name: app.tasks[name].run for name in SWEEPS}) == {}


def test_signing_and_verifying_a_part_of_the_log_reads_no_more_as_history_grows(project, monkeypatch):
    monkeypatch.setattr(partial_verification, "MAX_ROWS", 2)
    monkeypatch.setattr(partial_verification, "MAX_SEALS", 2)
    sign_every_project()

    def grow():
        log_administration(project, "test.grew", by="a test")
        sign_every_project()
        seals = count_seals(project)
        partial_verification.check_new(project, seals - 1, seals)

    jobs = {"new records": grow, "a new approval": partial(partial_verification.check_new, project, 0, 2)}
    for table, start in partial_verification.START_OF_PASS.items():
        jobs[table] = partial(partial_verification.check_slice, project, {table: start})
    assert growth_with_history(project, jobs) == {}
