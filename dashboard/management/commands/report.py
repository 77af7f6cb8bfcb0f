from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.http import QueryDict

from dashboard.exports.models import Format
from dashboard.exports.selection import Selection
from dashboard.exports.work import export_report
from dashboard.management.base import DEFAULT_PROJECT, WatchbillCommand
from sessions.log.segments import COMMAND_LINE


class Command(WatchbillCommand):
    help = "Write an audit report of a period or a session. With neither, it covers the whole project."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--format", required=True, choices=Format.values, help="csv and bundle are zip files")
        parser.add_argument("--out", required=True, type=Path, metavar="FILE")
        parser.add_argument("--from", default="", metavar="DAY", help="YYYY-MM-DD, in the reporting time zone")
        parser.add_argument("--to", default="", metavar="DAY", help="included, like --from")
        parser.add_argument("--session", dest="session_id", default="", metavar="ID")
        parser.add_argument("--project", default=DEFAULT_PROJECT, metavar="SLUG", help="(default: default)")

    def handle(self, *, format: str, out: Path, **options: Any) -> None:
        query = QueryDict(mutable=True)
        query.update({name: options[name] for name in ("from", "to", "session_id")})
        selection = Selection.read(self.projects(options["project"] or DEFAULT_PROJECT)[0], query)
        report = export_report(selection, format, out, by=COMMAND_LINE)
        counts = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in report.counts.items())
        self.stdout.write(f"Wrote {out}. {selection}.\nRows: {counts}.")
        self.stdout.write(f"Checkpoint size: {report.checkpoint_size:,}\nSHA-256: {report.sha256}")
