from axe_playwright_python.sync_playwright import Axe

WIDE, PHONE = {"width": 1400, "height": 900}, {"width": 360, "height": 740}
VIOLATIONS = "axe.run({resultTypes: ['violations']}).then(results => results.violations)"


def faults(page):
    """Wide in the light theme, and on a phone in the dark one."""
    found = []
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    for theme, size in (("dark", PHONE), ("light", WIDE)):
        page.emulate_media(color_scheme=theme, reduced_motion="reduce")
        page.set_viewport_size(size)
        for each in page.evaluate(VIOLATIONS):
            found.append(f"{each['id']} at {page.url}, {theme}: {[node['html'][:150] for node in each['nodes'][:3]]}")
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            found.append(f"{page.url} is wider than {size['width']} pixels")
    return found
