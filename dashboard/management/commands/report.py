from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.http import QueryDict

from dashboard.exports.jobs import export_report
from dashboard.exports.models import Format
from dashboard.exports.selection import Selection
from dashboard.management.base import DEFAULT_PROJECT, WatchbillCommand
from sessions.formats.registry import RUNTIMES
from sessions.log.segments import COMMAND_LINE

_FILTERS = {  # placeholder and help
    "q": ("WORDS", "sessions that contain these"),
    "verdict": ("VERDICT", "the session's; can be repeated"),
    "task_verdict": ("VERDICT", "that of any of its tasks, or cut_off; can be repeated"),
    "task_from": ("DAY", "that task started on or after this day"),
    "task_to": ("DAY", "or on or before this one"),
    "agent": ("NAME", ""),
    "model": ("NAME", ""),
    "environment": ("TYPE", ""),
    "runtime": ("NAME", ", ".join(RUNTIMES)),
    "repository": ("NAME", ""),
    "branch": ("NAME", ""),
    "metadata": ("KEY=VALUE", "or KEY alone; can be repeated for other keys"),
    "started_from": ("DAY", "the session started on or after this day"),
    "started_to": ("DAY", "or on or before this one"),
    "min_cost": ("USD", ""),
    "max_cost": ("USD", ""),
    "tz": ("ZONE", "for all the days, in place of the reporting time zone"),
}


class Command(WatchbillCommand):
    help = "Write an audit report of a period or a session. With neither, it covers the whole project."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--format", required=True, choices=Format.values, help="csv and bundle are zip files")
        parser.add_argument("--out", required=True, type=Path, metavar="FILE")
        parser.add_argument("--from", default="", metavar="DAY", help="YYYY-MM-DD, in the reporting time zone")
        parser.add_argument("--to", default="", metavar="DAY", help="included, like --from")
        parser.add_argument("--session", dest="session_id", default="", metavar="ID")
        parser.add_argument("--project", default=DEFAULT_PROJECT, metavar="SLUG", help="(default: default)")
        filters = parser.add_argument_group("the session list's filters")
        for name, (placeholder, about) in _FILTERS.items():
            flags = [f"--{name.replace('_', '-')}", *(["--search"] if name == "q" else [])]
            filters.add_argument(*flags, action="append", metavar=placeholder, help=about)

    def handle(self, *, format: str, out: Path, **options: Any) -> None:
        query = QueryDict(mutable=True)
        query.update({name: options[name] for name in ("from", "to", "session_id")})
        for name in _FILTERS:
            for value in options[name] or ():
                key, _, wanted = value.partition("=")
                is_pair = name == "metadata" and wanted
                query.appendlist(*((f"metadata.{key}", wanted) if is_pair else (name, value)))
        selection = Selection.read(self.projects(options["project"] or DEFAULT_PROJECT)[0], query)
        report = export_report(selection, format, out, by=COMMAND_LINE)
        counts = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in report.counts.items())
        self.stdout.write(f"Wrote {out}. {selection}.\nRows: {counts}.")
        self.stdout.write(f"Checkpoint size: {report.checkpoint_size:,}\nSHA-256: {report.sha256}")
