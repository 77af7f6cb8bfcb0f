from sessions.projections.search import choices
from sessions.projections.search.choices import metadata_keys, metadata_values, values_in
from tests.support.captures import session, store


def test_each_value_is_offered_once_and_only_in_its_own_project(project, other_project):
    for number, name in enumerate(["support", "billing", "support", "100%"]):
        store(project, session(f"sess_{number}", name=name, metadata={"team": "a", f"of_{name}": "b"}))
    store(other_project, session(name="audit", metadata={"team": "c", "case": "d"}))
    assert sorted(values_in(project, "agent")) == ["100%", "billing", "support"]
    assert set(metadata_keys(project)) == {"team", "of_100%", "of_billing", "of_support"}
    assert (values_in(other_project, "agent"), metadata_keys(other_project)) == (["audit"], ["case", "team"])


def test_only_the_first_few_are_offered(project, monkeypatch):
    assert (values_in(project, "model"), metadata_keys(project)) == ([], [])
    monkeypatch.setattr(choices, "MAX_CHOICES", 2)
    for model in "cab":
        store(project, session(f"sess_{model}", model=model))
    assert values_in(project, "model") == ["a", "b"]


def test_a_keys_values_are_offered_only_in_their_own_project(project, other_project):
    for number, branch in enumerate(["main", "fix", "main"]):
        store(project, session(f"sess_{number}", metadata={"branch": branch, "team": "secret"}))
    store(other_project, session(metadata={"branch": "secret"}))
    assert metadata_values(project, "branch") == ["fix", "main"]
