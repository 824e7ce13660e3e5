"""The coverage page in a real browser."""

import re
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from support.projects import NODE, RIGHT, UNDEFINED, WRONG, Project

sync_api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="neither Chromium nor Chrome is on PATH")

HOSTILE = "</pre></script><script>window.injected = true</script><img src=x>"
LONG = f"""
@define_factor_node(type=Stochastic, interfaces=["out", "{"long" * 20}"])
class Odd:
    {HOSTILE!r}

Odd.__name__ = "x" * 70 + {HOSTILE!r}

@define_message_update_rule(Odd, "out", q=["{"long" * 20}"])
def unknown(_: NormalWeightedMeanPrecision | NormalMeanVariance | NormalMeanPrecision | PointMass) -> UnivariateNormal:
    {HOSTILE!r}
    return NormalMeanVariance(1, 1)
"""
PATIENCE = 120_000  # Milliseconds, for a busy machine.
sync_api.expect.set_options(timeout=PATIENCE)
SOURCE = NODE + RIGHT + WRONG + UNDEFINED + LONG
CLIPPED = """() => [...document.querySelectorAll("body *")].filter((each) => each.checkVisibility() && (
    each.getBoundingClientRect().right > innerWidth
    || (each instanceof HTMLElement && each.clientWidth && each.scrollWidth > each.clientWidth + 1)
)).map((each) => each.outerHTML.slice(0, 100))"""


def published(folder, source, *options):
    project = Project(folder)
    project.write("nodes.py", source)
    done = project.spawn("-m", "mprules_cli", "coverage", "nodes.py", "-o", "page.html", *options)
    assert done.returncode == 0, done.stderr
    return (folder / "page.html").as_uri()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("page")


@pytest.fixture(scope="module")
def address(folder):
    return published(folder, SOURCE)


@pytest.fixture
def served(folder, address):
    """The page on a web server. On a busy machine, Chromium may forget what a `file:` page has stored."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/page.html"
        server.shutdown()


@pytest.fixture(scope="module")
def browser(address):
    with sync_api.sync_playwright() as playwright:
        try:
            launched = playwright.chromium.launch(executable_path=BROWSER)
        except sync_api.Error as error:
            pytest.skip(f"{BROWSER} does not start: {error.message.splitlines()[0]}")
        yield launched
        launched.close()


@pytest.fixture
def page(browser, address):
    """Fails a test in which the page throws, or asks for any other file."""
    page, faults = browser.new_page(color_scheme="light"), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert faults == []


def shown(page, selector):
    return page.locator(selector).locator("visible=true").all_inner_texts()


def test_it_opens_with_the_overview_and_marks_gaps(page):
    assert shown(page, "th") == ["node", "belief propagation", "mean field", "structured", "free energy"]
    assert "3 with gaps" in page.inner_text(".tallies")
    assert shown(page, "nav [role=img]") == ["✗", "○", "?"]
    page.click("text=What these promise")
    assert "each of those rules is verified" in page.inner_text("main")
    page.click("nav >> text=increment")
    assert shown(page, "h3")[:2] == ["Factorisations under DefaultAlgorithm (the node's default)", "Rules"]
    page.click("td >> text=backwards")
    assert "def backwards" in shown(page, "pre")[0]


def test_search_filters_rows_by_visible_words(page):
    def rules_found(words):
        page.fill("#search", words)
        return shown(page, "summary .mp-strong")

    assert rules_found("VERIFIED increment") == ["forwards"]
    assert rules_found("unverified") == ["unknown"]
    assert rules_found("m[out]: normal") == ["backwards"]
    assert shown(page, "nav a > span:first-child") == ["increment"]
    assert rules_found("define_message_update_rule") == []  # Only in sources, which are closed.
    assert page.is_visible("#nothing") and page.inner_text("#count") == "0 matches"
    assert rules_found("opaque incomplete") == [] and len(shown(page, "tbody tr")) == 2
    assert rules_found("(\\ [") == []


def test_search_highlights_counts_and_steps_through_matches(page):
    before = page.inner_html("main")
    page.set_viewport_size({"width": 900, "height": 300})
    page.fill("#search", "wrong")
    marks = shown(page, "mark")
    assert set(marks) == {"wrong"} and page.inner_text("#count") == f"1 of {len(marks)} matches"
    sync_api.expect(page.locator("mark").first).to_be_in_viewport()
    page.press("#search", "Shift+Enter")
    sync_api.expect(page.locator("mark").last).to_be_in_viewport()
    page.fill("#search", "")
    assert page.inner_html("main").replace(' class=""', "") == before.replace(' class=""', "")


def test_a_link_ends_a_search_and_going_back_restores_it(page):
    page.fill("#search", "opaque")
    page.click("td >> text=Opaque")
    assert (shown(page, "h2"), page.input_value("#search")) == (["Opaque"], "")
    page.go_back()
    sync_api.expect(page.locator("#search")).to_have_value("opaque")


def test_links_survive_regeneration(page, tmp_path):
    link = page.get_attribute("details:has-text('def backwards')", "id")
    earlier = RIGHT.replace("forwards", "another").replace("UnivariateNormal", "Gamma")
    page.goto(published(tmp_path, NODE + UNDEFINED.replace("Opaque", "A") + earlier + WRONG, "--static") + f"#{link}")
    assert "def backwards" in shown(page, "pre")[0]
    page.goto(page.url.replace("backwards", "removed"))
    sync_api.expect(page.locator("h2:visible")).to_have_text("increment")


def test_an_odd_address_shows_the_overview(page, address):
    for odd in ["%", "%E0%A4%A", "search", "node-", "node-gone", "a'b\"]", "-" * 5000]:
        page.goto(f"{address}#{odd}")
        page.reload()
        assert shown(page, "h1, h2") == ["Coverage of nodes"]


def test_the_theme_follows_the_system_until_one_is_chosen(page, served):
    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 64

    page.goto(served)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    page.reload()
    assert not is_dark()


@pytest.mark.parametrize("width", [390, 820, 1280])
def test_nothing_is_clipped_and_users_text_stays_text(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    for link in page.locator("nav a").all():
        if page.is_visible("#menu"):
            page.click("#menu")
        link.click()
        assert page.evaluate(CLIPPED) == []
    assert HOSTILE in shown(page, "h2")[0] and HOSTILE in shown(page, "pre")[0]
    assert page.evaluate("[window.injected, document.images.length]") == [None, 0]
