"""Turn a report's row into its file."""

import hashlib
import os
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from django.utils import timezone

from dashboard.exports.as_csv import write_tables
from dashboard.exports.as_html import write_html
from dashboard.exports.bundles.writing import write_bundle
from dashboard.exports.cover import make_cover
from dashboard.exports.gathering import Progress, gather
from dashboard.exports.models import Format, Report
from sessions.log.checkpoints import make_checkpoint
from sessions.projections.locking import project_waiting


def make_file(report: Report, folder: Path, progress: Progress) -> Path:
    """Write it in the folder, and note its counts, checkpoint and digest on the report without saving them."""
    project_waiting(report.project)
    found, path = gather(report, folder, progress), folder / "report"
    progress("Sealing the log", 0, 0)
    # After the reading, so that it covers every record behind the rows.
    checkpoint = make_checkpoint(report.project)
    cover = make_cover(report, found, checkpoint, timezone.now())
    match report.format:
        case Format.HTML:
            write_html(cover, found, path, progress)
        case Format.PDF:
            from dashboard.exports.as_pdf import write_pdf

            write_pdf(cover, found, path, progress)
        case Format.CSV:
            with ZipFile(path, "w", ZIP_DEFLATED) as archive:
                for name, table in write_tables(cover, found, folder, progress).items():
                    progress(f"Compressing {name}", 0, 0)
                    archive.write(table, name)
        case Format.BUNDLE:
            write_html(cover, found, folder / "report.html", progress)
            files = {"report.html": folder / "report.html"} | write_tables(cover, found, folder, progress)
            progress("Bundling the records", 0, 0)
            with path.open("wb") as out:
                write_bundle(report.project, checkpoint, found.keys, files, report.scope, out)
    with path.open("r+b") as file:
        report.sha256, report.size = hashlib.file_digest(file, "sha256").hexdigest(), path.stat().st_size
        os.fsync(file.fileno())
    report.counts, report.checkpoint, report.checkpoint_size = found.counts, checkpoint.note, checkpoint.size
    return path
