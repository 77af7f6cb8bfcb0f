import csv
import io
from html.parser import HTMLParser
from zipfile import ZipFile

from django.http import QueryDict

from dashboard.exports.jobs import make_waiting_reports, request_report
from dashboard.exports.selection import Selection
from sessions.log.reading import read_entries
from tests.support.captures import T0, command, message, session, store, turn, usage

DAY = 86_400


def a_session(project, key="sess_1", *items, asked="Refund the order", start=T0, **fields):
    turn_id = f"turn_of_{key}"
    items = (message("msg_1", asked, role="user"), *(items or [command("cmd_1")]))
    return store(
        project,
        session(key, created_at=start, **fields),
        turn(turn_id, start, session_id=key, usage=usage(10_000, 8_000, 200)),
        *({"session_id": key, "event": each | {"turn_id": turn_id}} for each in items),
    )


def queued(project, format="html", query=""):
    return request_report(Selection.read(project, QueryDict(query)), format, by="a test")


def made(project, format="html", query=""):
    report = queued(project, format, query)
    make_waiting_reports()
    report.refresh_from_db()
    assert (report.status, report.problem) == ("done", "")
    return report


def table(report, name):
    with ZipFile(report.path) as archive:
        return list(csv.DictReader(io.StringIO(archive.read(f"{name}.csv").decode("utf-8-sig"), newline="")))


def logged(project, action):
    entries = read_entries(project.streams.get(name="administration"))
    return [each.record.body | {"by": each.origin.actor} for each in entries if each.record.body["type"] == action]


class Document(HTMLParser):
    """An HTML report: its tags, and the cells of each section's rows."""

    def __init__(self, report):
        super().__init__()
        self.tags, self.sections, self._rows, self._in_cell = set(), {}, [], False
        self.text = report.path.read_text(encoding="utf-8")
        self.feed(self.text)

    def __getitem__(self, name):
        return [row for row in self.sections[name] if row]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._in_cell = tag == "td"
        if tag == "section":
            self._rows = self.sections[dict(attributes)["id"]] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag == "td":
            self._rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_cell = False

    def handle_data(self, data):
        if self._in_cell:
            self._rows[-1][-1] += data
