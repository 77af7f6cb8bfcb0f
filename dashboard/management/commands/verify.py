from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from dashboard.config.restore_files import finish_restore
from dashboard.exports.bundles.command import add_options, read_keys, read_text
from dashboard.management.base import WatchbillCommand
from dashboard.operations.integrity import verify_project
from dashboard.operations.restore_watch import RestoredMeanwhile, RestoreWatch, watching_for_restore
from sessions.log.signing import signed_projects


class Command(WatchbillCommand):
    help = "Check the log, or a bundle. The status is 1, and the first fault is named, if anything was changed."
    works_on_a_full_disk = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_options(parser)

    def handle(self, *, bundle: Path | None, checkpoint: Path | None, public_key: list[str], **options: Any) -> None:
        if bundle:
            raise CommandError("To verify a bundle, run `watchbill verify BUNDLE --public-key KEY`.")
        if public_key and not checkpoint:
            raise CommandError("--public-key goes with a bundle or with --checkpoint.")
        earlier = read_text(checkpoint) if checkpoint else ""
        while True:
            try:
                with watching_for_restore() as watch:
                    return self._verify(options["project"], earlier, public_key, watch)
            except RestoredMeanwhile:
                self.stderr.write("A backup was restored meanwhile. Checking the restored log.", style_func=str)
                finish_restore(settings.WATCHBILL_HOME)  # Waits for it, if it is still under way.

    def _verify(self, slug: str | None, earlier: str, public_key: list[str], watch: RestoreWatch) -> None:
        signed = signed_projects()  # Before the projects are listed, in case one is made meanwhile.
        projects = self.projects(slug)
        if earlier and not (projects := [each for each in projects if earlier.startswith(f"watchbill/{each.uid}/")]):
            raise CommandError("That is not a checkpoint of any project here.")
        if not (earlier or slug) and (lost := signed - {str(each.uid) for each in projects}):
            raise CommandError(
                f"The log of project {min(lost)} was signed here, and is missing from the database. "
                f"If that is on purpose, move keys/{min(lost)} out of the data folder."
            )
        for project in projects:
            result = verify_project(project, earlier, read_keys(public_key), watch)
            if not result.recorded:
                self.stderr.write(f"The disk is full, so this check of {project.slug} is not recorded.", style_func=str)
            if result.fault:
                raise CommandError(result.fault)
            counts = f"records: {result.records:,}, erased: {result.erased:,}, seals: {result.seals:,}"
            self.stdout.write(
                f"The log of {project.slug} is intact ({counts}){', and extends the checkpoint' * bool(earlier)}."
            )
