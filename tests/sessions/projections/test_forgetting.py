import sys
from contextlib import suppress

import pytest
from django.db import connection

from dashboard.operations import erasure
from sessions.projections.locking import rebuild_project
from sessions.projections.search import forgetting
from sessions.projections.search.finding import Search
from sessions.projections.search.forgetting import purge_index
from sessions.projections.search.models import Passage
from tests.support.captures import T0, at, message, store
from tests.support.traces_left import tables_holding


def found(project, query):
    return [each.key for each in Search(query).narrow(project.sessions.order_by("key"))]


@pytest.fixture(autouse=True)
def _two_sessions(project):
    store(project, at(T0, message("m1", "shared xylophone жираф")), at(T0, message("m1", "shared kettle"), "sess_2"))
    assert tables_holding("xylophone") > {"agent_sessions_segment"}


def test_an_erasure_also_removes_what_was_indexed_before_a_rebuild(project):
    list(rebuild_project(project))
    erasure.erase_session(project.sessions.get(key="sess_1"), "Asked", by="a test")
    assert tables_holding("xylophone") == tables_holding("жираф") == set()
    assert (found(project, "shared"), Passage.objects.count()) == (["sess_2"], 1)


def test_the_sweep_finishes_an_erasure_whose_process_died(project, monkeypatch):
    with monkeypatch.context() as dying:
        dying.setattr(erasure, "scrub_free_space", lambda: None)
        erasure.erase_session(project.sessions.get(key="sess_1"), "Asked", by="a test")
    assert found(project, "xylophone") == Search("xylophone").leading(project.sessions.order_by("pk"), None).ids == []
    assert bool(tables_holding("xylophone")) == (connection.vendor == "sqlite")
    erasure.apply_retention()
    assert tables_holding("xylophone") == set()


def test_the_sweep_finishes_a_purge_whose_process_died_before_the_merge(project, monkeypatch):
    with monkeypatch.context() as dying, suppress(SystemExit):
        dying.setattr(forgetting, "_merge", sys.exit)
        erasure.erase_session(project.sessions.get(key="sess_1"), "Asked", by="a test")
    erasure.apply_retention()
    assert (tables_holding("xylophone"), Passage.objects.count()) == (set(), 1)


def test_purging_again_and_again_loses_nothing(project):
    for _ in range(3):
        list(rebuild_project(project))
        purge_index()
    assert (found(project, "shared"), Passage.objects.count()) == (["sess_1", "sess_2"], 2)
