import pytest


@pytest.fixture
def application(api):
    return api("ask")


@pytest.fixture
def reviewer_key(project, api, member):
    """reviewer_key("first", "finance") is the API client of a new reviewer in that group."""

    def add(name, *groups):
        person = member("reviewer", name=name)
        person.groups.set([project.groups.get_or_create(name=group)[0] for group in groups])
        client = api("review", owner=person)
        client.member = person
        return client

    return add


@pytest.fixture
def reviewer(reviewer_key):
    return reviewer_key("reviewer")


@pytest.fixture
def operator(member, signed_in):
    return signed_in(member("operator"))


@pytest.fixture
def approval(ask):
    return ask().json()["id"]
