"""Bringing a store to rest, and what a server costs while nothing happens. It reads Linux's /proc."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.install import Install

# A whole number of minutes, so that each sweep that runs once a minute is counted at its true rate.
IDLE_SECONDS = 60
_RUN_SWEEPS = """
import django; django.setup()
from dashboard.celery import SWEEPS, app
app.loader.import_default_modules()
for name in SWEEPS: app.tasks[name].run()
"""
_WORK_LEFT = """SELECT (SELECT count(*) FROM agent_sessions_stalemark)
    + (SELECT count(*) FROM agent_sessions_session WHERE cache_to_compare)
    + (SELECT count(*) FROM agent_sessions_stream WHERE length > sealed_length OR unprojected_from IS NOT NULL)
    + (SELECT count(*) FROM agent_sessions_integrity found WHERE verified_at IS NULL
       OR verified_seals < (SELECT count(*) FROM agent_sessions_seal WHERE project_id = found.project_id))"""
_BACKENDS = "SELECT array_agg(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"


def bring_to_rest(install: Install) -> None:
    """Sign, verify and roll up, as the server's timers would within some minutes."""
    env = install.env | {"DJANGO_SETTINGS_MODULE": "dashboard.settings"}
    while True:
        subprocess.run([sys.executable, "-c", _RUN_SWEEPS], env=env, check=True)
        if fault := install.sql("SELECT max(fault || signing_fault) FROM agent_sessions_integrity"):
            sys.exit(fault)
        if not install.sql(_WORK_LEFT):
            break
    if "DATABASE_URL" in install.env:
        install.sql("VACUUM ANALYZE")  # As autovacuum would have.


def idle_percent(install: Install, server_pid: int) -> tuple[float, float | None]:
    """Of one core, with the rolling verification under way: the server's share, and PostgreSQL's if it runs here."""
    install.sql("UPDATE agent_sessions_integrity SET due_at = verified_at")
    backends = install.sql(_BACKENDS) or [] if "DATABASE_URL" in install.env else []
    before = {pid: _cpu_seconds(pid) for pid in (server_pid, *filter(_is_postgresql, backends))}
    time.sleep(IDLE_SECONDS)
    server, *database = (100 * max(0, _cpu_seconds(pid) - was) / IDLE_SECONDS for pid, was in before.items())
    return server, sum(database) if database else None


def _cpu_seconds(pid: int) -> float:
    """0 for a process that has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except FileNotFoundError:
        return 0
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _is_postgresql(pid: int) -> bool:
    return (name := Path(f"/proc/{pid}/comm")).exists() and name.read_text().startswith("postgres")
