"""axe, on one page of every kind that links lead to in the demo."""

import re
from urllib.parse import urlsplit

from axe_playwright_python.sync_playwright import Axe
from django.urls import resolve

LINKS = "links => links.filter(link => !link.hasAttribute('download')).map(link => link.href)"


def faults(page):
    found = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    return [f"{each['id']} at {page.url}: {[node['html'][:150] for node in each['nodes'][:3]]}" for each in found]


def test_no_page_has_a_fault_in_either_theme(page, install):
    link = re.search(r"http\S+/accounts/link/\S+", install.serve("demo").log.read_text())[0]
    page.goto(install.url)
    found = faults(page)
    page.goto(link)
    waiting, seen = [page.url], {"overview"}
    while waiting:
        address = waiting.pop(0)
        if "text/html" not in page.request.get(address).headers["content-type"]:
            continue
        page.goto(address, wait_until="load")
        for theme in ("light", "dark"):
            page.emulate_media(color_scheme=theme, reduced_motion="reduce")
            found += faults(page)
        for target in page.eval_on_selector_all("a[href]", LINKS):
            ours = target.startswith((f"{install.url}/p/", f"{install.url}/accounts/"))
            if ours and (kind := resolve(urlsplit(target).path).url_name) not in seen:
                seen.add(kind)
                waiting.append(target)
    assert {"session-timeline", "approval", "compare", "reports", "person", "mfa_index"} <= seen
    assert found == []
