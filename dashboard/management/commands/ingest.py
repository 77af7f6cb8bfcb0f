import json
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from time import sleep
from typing import Any, cast

from django.core.management import CommandError
from django.template.defaultfilters import pluralize
from tqdm import tqdm

from dashboard.management.base import WatchbillCommand, add_project_option
from sessions.domain.lenient import label
from sessions.domain.records import Channel, Origin
from sessions.ingest.growing_files import GrowingFile
from sessions.ingest.importing import Import
from sessions.ingest.rechecking import compare_caches
from sessions.ingest.report import Report
from sessions.log.segments import COMMAND_LINE

STANDARD_INPUT = Path("-")
ORIGIN = Origin(Channel.COMMAND, COMMAND_LINE)
SECONDS_BETWEEN_LOOKS = 1
CAPTURE_ENDINGS = (".json", ".jsonl", ".ndjson", ".sse", ".log", ".txt", ".gz", "")


class Command(WatchbillCommand):
    help = "Store captures. The status is 1 if any record was refused; the rest are stored."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", type=Path, metavar="FILE|FOLDER|-")
        parser.add_argument("--session", default="", metavar="ID", help="the session of records that name none")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print the result as JSON")
        parser.add_argument("--watch", action="store_true", help="go on reading what is added, until interrupted")
        add_project_option(parser)

    def handle(self, *, paths: list[Path], session: str, as_json: bool, watch: bool, project: str, **_: Any) -> None:
        self._told: set[str] = set()
        files = [file for path in paths for file in self._files(path)]
        if watch:
            if not all(path.is_dir() or path.is_file() for path in paths):
                raise CommandError("--watch needs files or folders. A pipe is read to its end without it.")
            with suppress(KeyboardInterrupt):
                self._watch(paths, project, session, as_json=as_json)
            return
        run = Import(self.project(project), ORIGIN, session, parallel=True)
        size = None if STANDARD_INPUT in files else sum(file.stat().st_size for file in files)
        with tqdm(total=size, unit="B", unit_scale=True, disable=None, leave=False) as bar:
            try:
                for file in files:
                    _read(run, file, label(str(file)) if len(files) > 1 else "", bar)
            except (KeyboardInterrupt, OSError):
                run.finish()  # A live stream cannot be read again, so keep what has come.
                raise
        report = run.finish()
        list(compare_caches())
        self._print(report, as_json=as_json)
        if report.refused_count:
            raise SystemExit(1)
        if not report.sessions:
            raise CommandError("No records were found.")

    def _watch(self, paths: list[Path], project: str, session: str, *, as_json: bool) -> None:
        known: dict[Path, GrowingFile] = {}
        self._tell_once("Watching for new records. Press Ctrl+C to stop.")
        while True:
            files = [file for path in paths if path.exists() for file in self._files(path)]
            known = {file: known.get(file) or GrowingFile(file, label(str(file))) for file in files}
            run = None
            for file in known.values():
                try:
                    if file.has_changed():
                        file.read_new(run := run or Import(self.project(project), ORIGIN, session, parallel=True))
                except (FileNotFoundError, PermissionError) as error:
                    self._tell_once(f"Skipped {file.name}: {error.strerror}.")
            if run and ((report := run.finish()).sessions or report.refused_count):
                self._print(report, as_json=as_json)
                self.stdout.flush()
            sleep(SECONDS_BETWEEN_LOOKS)

    def _tell_once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self.stderr.write(message, style_func=str)

    def _files(self, path: Path) -> Iterator[Path]:
        if path != STANDARD_INPUT and not path.exists():
            raise CommandError(f"There is no file or folder named {path}.")
        if not path.is_dir():
            yield path
            return
        for file in sorted(path.rglob("*")):
            if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts):
                # A number at the end is a rotated log's.
                if file.suffix.lower() in CAPTURE_ENDINGS or file.suffix[1:2].isdigit():
                    yield file
                else:
                    self._tell_once(f"Skipped {label(str(file))}. To import it, give its path as an argument.")

    def _print(self, report: Report, *, as_json: bool) -> None:
        result = report.as_json()
        for refusal in report.refused:
            place = f"{refusal['file']}, line" if "file" in refusal else "Line"
            self.stderr.write(f"{place} {refusal['line']}: {refusal['reason']}")
        for warning in result.get("warnings", []):
            self.stderr.write(warning)
        sessions = len(report.sessions)
        summary = (
            f"Stored {report.stored:,} record{pluralize(report.stored)} in {sessions:,} session{pluralize(sessions)}; "
            f"{report.duplicates:,} already stored, {report.refused_count:,} refused."
        )
        self.stdout.write(json.dumps(result) if as_json else summary)


def _read(run: Import, file: Path, name: str, bar: "tqdm[Any]") -> None:
    done = bar.n
    with cast(BufferedReader, sys.stdin.buffer) if file == STANDARD_INPUT else file.open("rb") as capture:
        run.read(capture, name, lambda: bar.update(done + capture.tell() - bar.n if capture.seekable() else 0))
