"""Real recordings and an independent generator, which are kept beside the checkout and not in it."""

import json
import subprocess
import sys
from collections import Counter
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from random import Random
from zoneinfo import ZoneInfo

import pytest

from sessions.projections.locking import rebuild_project
from tests.support.captures import derived, store_bytes

SHARED = Path(__file__).resolve().parents[4] / "shared"
CAPTURES = SHARED / "captures" / "agents-api"

pytestmark = pytest.mark.skipif(not CAPTURES.is_dir(), reason=f"{CAPTURES} is absent")


def load(project, name, session_id=""):
    report = store_bytes(project, (CAPTURES / name).read_bytes(), session_id)
    assert (report.refused, project.sessions.get().merge_fault) == ([], "")
    assert not project.sessions.get().notes.filter(kind="unknown").exists()
    (shown,) = derived(project).values()
    return shown


def test_the_round_trip_completed_with_errors_because_of_its_mcp_call(project):
    shown = load(project, "everruns-function-mcp-round-trip.json")
    (reason,) = shown["tasks"][0]["reasons"]
    assert shown["verdict"] == "completed_with_errors"
    assert [each["type"] for each in shown["items"] if each["id"] == reason["item_id"]] == ["mcp_call"]


def test_the_failed_turn_is_failed_although_its_session_is_idle(project):
    shown = load(project, "everruns-failed-turn.json")
    assert (shown["verdict"], shown["status"]) == ("failed", "idle")


def test_the_hosted_command_costs_at_least_three_cents_with_tokens_unknown(project):
    shown = load(project, "braintrust-hosted-command-2026-10.sse")
    assert (shown["verdict"], shown["usage"]) == ("completed", None)
    assert (shown["cost"]["total"], shown["cost"]["complete"]) == ("0.03", False)


def test_the_item_list_says_that_it_names_no_session_and_loads_when_given_one(project):
    report = store_bytes(project, (CAPTURES / "ruby-openai-items-list.json").read_bytes())
    assert report.stored == 0
    assert all(words in report.refused[0]["reason"] for words in ("names no session", "--session"))
    shown = load(project, "ruby-openai-items-list.json", "sess_1")
    assert [each["role"] for each in shown["items"]] == ["user", "assistant"]


def test_the_turn_list_has_tokens_but_no_model_to_price_them(project):
    shown = load(project, "ruby-openai-turns-list.json")
    assert (shown["verdict"], shown["usage"]["input_tokens"], shown["cost"]["complete"]) == ("completed", 5384, False)


def test_the_hosted_session_with_no_turns_is_charged_nothing(project):
    shown = load(project, "ruby-openai-session-hosted.json")
    assert (shown["environment"], shown["tasks"], shown["cost"]["total"]) == ("openai_hosted", [], "0")


def figures(task):
    costs = {
        name: Decimal(task["cost"][name]) for name in ("tokens", "container", "tools", "total", "container_minutes")
    }
    return task["id"], task["verdict"], task["usage"], costs


def assert_matches(project, truths):
    sessions = derived(project)
    assert sessions.keys() == {truth["id"] for truth in truths}
    for truth in truths:
        shown = sessions[truth["id"]]
        assert all(shown[name] == truth[name] for name in ("model", "metadata", "verdict", "usage"))
        assert shown["item_count"] == len(shown["items"]) == truth["items"]
        assert {each["id"]: each["parent_id"] for each in shown["subagents"]} == truth["subagents"]
        assert list(map(figures, shown["tasks"])) == list(map(figures, truth["tasks"]))
        assert Decimal(shown["cost"]["total"]) == sum(Decimal(task["cost"]["total"]) for task in truth["tasks"])


def test_the_workload_matches_its_truth_also_shuffled_repeated_split_and_rebuilt(project, other_project, api, tmp_path):
    capture, truth = tmp_path / "capture.jsonl", tmp_path / "truth.json"
    generate = [sys.executable, SHARED / "tools" / "workload.py", "--sessions", "10"]
    subprocess.run([*generate, "--out", capture, "--truth", truth], check=True)
    truths, records = json.loads(truth.read_text()), capture.read_bytes().splitlines(keepends=True)
    store_bytes(project, capture.read_bytes())
    assert_matches(project, truths)

    records += records[::3]
    Random(1).shuffle(records)
    for piece in range(6):
        store_bytes(other_project, b"".join(records[piece::6]))
    assert derived(other_project) == derived(project)
    list(rebuild_project(other_project))
    assert_matches(other_project, truths)
    for zone in ("UTC", "America/Los_Angeles", "Asia/Kathmandu", "Pacific/Kiritimati"):
        by_day = Counter()
        for task in (task for each in truths for task in each["tasks"]):
            by_day[str(datetime.fromtimestamp(task["started_at"], ZoneInfo(zone)).date())] += Decimal(
                task["cost"]["total"]
            )
        rows = api("read").get("/api/v1/costs", {"tz": zone}).json()["data"]
        assert {row["key"]: Decimal(row["cost"]["total"]) for row in rows} == by_day


RESPONSES = CAPTURES.parent / "responses"


def summary(project):
    return sorted(
        (each["verdict"], len(each["tasks"]), each["item_count"], each["cost"]["total"], each["cost"]["complete"])
        for each in derived(project).values()
    )


@pytest.mark.parametrize(
    ("files", "sessions"),
    [
        # 345 input and 49 output tokens, at $2 and $8 a million.
        ([f"pydantic-chain-{n}.json" for n in (3, 1, 4, 2)], [("completed", 2, 4, "0.001082", True)]),
        # 527 × $1.25 + 3,200 × $0.125 + 347 × $10 a million, and one 20-minute block.
        (["pydantic-code-interpreter-1.sse"], [("completed", 1, 5, "0.03452875", True)]),
        # 51,097 × $1.75 + 2,056 × $14 a million.
        (["vercel-compaction.1.json"], [("completed", 1, 2, "0.11820375", True)]),
        (["vercel-error.1.jsonl"], [("failed", 1, 0, "0", False)]),
        # 422 × $0.25 + 48 × $2 a million, and 553 and 371 likewise.
        (["vercel-mcp-tool-approval.1.jsonl"], [("unfinished", 1, 3, "0.0002015", True)]),
        (["vercel-mcp-tool-approval.2.jsonl"], [("completed", 1, 3, "0.00088025", True)]),
        # 477 × $1.75 + 1,024 × $0.175 + 314 × $14 a million, and one block.
        (["vercel-shell-skills.1.jsonl"], [("completed", 1, 5, "0.03540995", True)]),
        # 27,361 × $0.25 + 3,712 × $0.025 + 4,416 × $2 a million, and two searches.
        (["vercel-web-search-tool.1.jsonl"], [("completed", 1, 14, "0.03576505", True)]),
    ],
)
def test_a_responses_recording_has_the_right_tree_verdict_and_cost(project, files, sessions):
    for name in files:
        assert store_bytes(project, (RESPONSES / name).read_bytes()).refused == []
    assert summary(project) == sessions


def test_two_responses_that_name_no_link_are_apart(project):
    capture = (RESPONSES / "vercel-shell-tool.1.jsonl").read_bytes()
    store_bytes(project, capture)
    assert [each[0] for each in summary(project)] == ["completed", "unfinished"]


def test_a_chain_restarted_from_compactions_is_one_session_when_named_and_is_then_priced(project, other_project):
    for path in sorted(RESPONSES.glob("pydantic-compact-chain-*.json"), reverse=True):
        store_bytes(project, path.read_bytes())
        store_bytes(other_project, path.read_bytes(), "chat")
    assert sorted(each[4] for each in summary(project)) == [False] * 3 + [True] * 4
    [(verdict, task_count, _, total, complete)] = summary(other_project)
    counts = other_project.sessions.get().usage
    assert (verdict, task_count, complete) == ("completed", 8, True)
    assert Decimal(total) * 10**6 == 2 * counts.input_tokens + 8 * counts.output_tokens
