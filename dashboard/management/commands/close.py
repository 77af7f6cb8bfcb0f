from argparse import ArgumentParser
from typing import Any

from django.template.defaultfilters import pluralize

from dashboard.costs.statements.closing import close_month
from dashboard.costs.statements.months import Month
from dashboard.exports.wording import dollars, estimate
from dashboard.management.base import DEFAULT_PROJECT, WatchbillCommand
from dashboard.operations.checkpoint_copies import copy_outside
from sessions.log.segments import COMMAND_LINE


class Command(WatchbillCommand):
    help = "Close a month that is over, and sign its totals into the log. This cannot be undone."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("month", metavar="MONTH", help="such as 2026-11")
        parser.add_argument("--project", default=DEFAULT_PROJECT, metavar="SLUG")

    def handle(self, *, month: str, **options: Any) -> None:
        [project] = self.projects(options["project"] or DEFAULT_PROJECT)
        statement, checkpoint = close_month(project, Month.read(month), by=COMMAND_LINE)
        tasks, adjustments = statement.own.tasks, len(statement.adjustments)
        self.stdout.write(f"Closed {statement.month.title} ({statement.zone}). Total: {estimate(statement)}.")
        self.stdout.write(f"{tasks:,} task{pluralize(tasks)}: {estimate(statement.own)}.")
        if adjustments:
            self.stdout.write(f"{adjustments:,} adjustment{pluralize(adjustments)}: {dollars(statement.adjusted_by)}.")
        if unknown := statement.own.incomplete_tasks:
            lack = pluralize(unknown, "task lacks,tasks lack")
            self.stdout.write(f"{unknown:,} {lack} a count or a price. What becomes known will be an adjustment.")
        self.stdout.write(f"The checkpoint of size {checkpoint.size:,} signs it.")
        if problem := copy_outside(checkpoint):
            self.stderr.write(problem, style_func=str)
