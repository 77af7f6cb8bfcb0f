from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from django.template.defaultfilters import pluralize
from tqdm import tqdm

from dashboard.management.base import WatchbillCommand
from dashboard.operations.restore_watch import watching_for_restore
from sessions.ingest.rechecking import compare_caches
from sessions.log.verify import verify_log
from sessions.projections.locking import rebuild_project
from sessions.projections.search.forgetting import purge_index


class Command(WatchbillCommand):
    help = "Derive trees, verdicts, costs and the search index from the log again. The server can stay up."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project", metavar="SLUG", help="rebuild only this project")

    def handle(self, **options: Any) -> None:
        for project in self.projects(options["project"]):
            with watching_for_restore():
                if fault := verify_log(project).fault:
                    raise CommandError(f"{fault} The project was not rebuilt.")
            sessions = tqdm(rebuild_project(project), total=project.sessions.count(), disable=None, leave=False)
            count = sum(1 for _ in sessions)
            list(compare_caches())
            self.stdout.write(f"Rebuilt {count:,} session{pluralize(count)} in {project.slug}.")
            for key, fault in project.sessions.exclude(merge_fault="").values_list("key", "merge_fault"):
                self.stderr.write(f"Session {key} is still incomplete: {fault}.")
        purge_index()
