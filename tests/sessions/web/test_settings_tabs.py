import re

from sessions.outbox.destinations import add_destination


def test_each_page_of_settings_marks_the_one_tab_that_it_is_under(project, member, signed_in):
    client = signed_in(admin := member("admin"))
    destination = add_destination(project, "Chat", "json://127.0.0.1:9/", by="a test")
    tabs = {
        "": "People",
        f"people/{admin.pk}/": "People",
        f"people/{admin.pk}/names/": "People",
        "keys/": "Keys",
        f"alerts/{destination.pk}/route/": "Alerts",
    }
    for page, tab in tabs.items():
        strip = client.get(f"/p/default/settings/{page}").text.split('aria-label="Settings"')[1].split("</nav>")[0]
        assert re.findall(r'aria-current="page">(\w+)', strip) == [tab]
