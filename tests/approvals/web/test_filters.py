"""The inbox and the API choose the same requests."""

from datetime import UTC, datetime

import pytest

from approvals.web import filters


@pytest.fixture
def asked(project, ask):
    ask("small", arguments={"amount": 10}, agent="support")
    ask("large", arguments={"amount": 500.5, "tags": ["vip"]})
    ask("larger", "sess_2", arguments={"amount": 900})
    ask("mail", arguments={"to": "ann"}, tool="send_mail")
    project.approval_requests.filter(call_id="small").update(created_at=datetime(2020, 1, 1, 23, tzinfo=UTC))


def test_each_filter_chooses_the_same_on_the_page_and_in_the_api(asked, api, viewer):
    expected = {
        "tool=nope&from=2020-01-01&to=2020-01-02": [],
        "tool=send_mail": ["mail"],
        "agent=support": ["small"],
        "session_id=sess_2&status=pending": ["larger"],
        "from=2020-01-01&to=2020-01-01": ["small"],
        "from=2020-01-02&to=2020-01-02&tz=Asia/Tokyo": ["small"],
        "where=args.amount > 100": ["larger", "large"],
        "where=args.tags.exists(t, t == 'vip') || tool == 'send_mail'": ["mail", "large"],
        "reviewer=nobody": [],
    }
    reader = api("read")
    for query, calls in expected.items():
        reply = reader.get(f"/api/v1/approvals?{query}").json()
        page = viewer.get(f"/p/default/approvals/?show=history&{query}").context["page"]
        assert [row["call_id"] for row in reply["data"]] == [row.call_id for row in page] == calls, query
        assert "ignored" not in reply


@pytest.mark.parametrize(("seconds", "sizes"), [(60, [1, 1]), (0, [0, 1, 1, 0])])
def test_a_condition_is_paged_and_counts_what_it_could_not_judge(asked, api, monkeypatch, seconds, sizes):
    monkeypatch.setattr(filters, "SECONDS_TO_SIFT", seconds)
    reader, pages, cursor = api("read"), [], ""
    while cursor is not None:
        pages.append(
            reader.get("/api/v1/approvals", {"where": "args.amount > 100", "limit": 1, "cursor": cursor}).json()
        )
        cursor = pages[-1]["next"]
    assert [len(page["data"]) for page in pages] == sizes
    assert [row["call_id"] for page in pages for row in page["data"]] == ["larger", "large"]
    assert sum(page["unevaluated"] for page in pages) == 1


def test_the_page_says_what_a_condition_did_not_cover(asked, viewer, monkeypatch):
    monkeypatch.setattr(filters, "SECONDS_TO_SIFT", 0)
    page = viewer.get("/p/default/approvals/?show=history&where=args.amount > 1").text
    assert "only the first 1 request." in page
    assert "could not be evaluated for 1 request" in page


def test_a_filter_that_cannot_be_read_is_refused(project, api):
    reader, loops = api("read"), "args.a.all(x, args.a.all(y, args.a.all(z, true)))"
    for query in ("from=soon", "tz=Mars", "where=args.", "where=amount > 1", "where=agent == 'a'", f"where={loops}"):
        reply = reader.get(f"/api/v1/approvals?{query}")
        assert (reply.status_code, reply.json()["detail"].split(":")[0]) == (400, query.split("=")[0])
