"""The coverage page in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from support.projects import NODE, RIGHT, UNDEFINED, WRONG

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
]
HOSTILE = '\n    "</pre></script><script>window.injected = true</script><img src=x>"\n    return '

VISIT = """
<script>
const seen = {};
const visible = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
function searchFor(text) {
  const box = document.getElementById("search");
  box.value = text;
  box.dispatchEvent(new Event("input"));
  return visible("nav a span:first-child, summary .mp-strong, #nothing").map((each) => each.textContent);
}
seen.searches = ["", "OPAQUE", "increment backwards", "no such thing"].map(searchFor);
searchFor("");
seen.backgrounds = [0, 1].map(() => {
  const colour = getComputedStyle(document.body).backgroundColor;
  document.getElementById("theme").click();
  return colour;
});
seen.diagrams = visible("svg").length;
seen.foreign = [Boolean(window.injected), document.images.length, performance.getEntriesByType("resource").length];
addEventListener("hashchange", () => {
  seen.opened = visible("details[open] pre").map((each) => each.textContent);
  document.title = JSON.stringify(seen);
});
document.querySelector("table a").click();
</script>
"""


@pytest.mark.skipif(BROWSER is None, reason="Chromium is not on PATH")
def test_the_page_is_self_contained_searchable_and_has_two_themes(project):
    project.write("nodes.py", (NODE + RIGHT + WRONG).replace("\n    return ", HOSTILE), UNDEFINED)
    page = project.run("coverage", "nodes.py", "--static", "--output-format", "html").stdout
    path = project.write("page.html", page.replace("</body>", VISIT + "</body>"))
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *FLAGS, *as_root, f"--user-data-dir={project.root / 'profile'}", "--virtual-time-budget=2000"]
    dom = subprocess.run([*command, "--dump-dom", path.as_uri()], capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    everything = ["increment", "Opaque", "forwards", "backwards"]
    assert seen["searches"] == [everything, ["Opaque"], ["increment", "backwards"], ["Nothing matches."]]
    dark, light = sorted(int(re.search(r"\d+", colour)[0]) for colour in seen["backgrounds"])
    assert dark < 64 and light > 192
    assert (seen["diagrams"], seen["foreign"]) == (2, [False, 0, 0])
    (source,) = seen["opened"]
    assert "def forwards" in source and "<img src=x>" in source
