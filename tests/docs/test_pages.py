"""The README and the manual: their code runs, their output is real, and they name everything public."""

import re
from importlib import import_module

import pytest
from support.pages import ROOT, commands, python_examples, run_command, run_python

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
README = PAGES["README.md"]


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if python_examples(text) and text != README])
def test_code_runs_and_prints_what_the_page_shows(project, page):
    run_python(project, PAGES[page])


def test_the_readme_derives_checks_and_runs(project):
    project.write("waiting.py", python_examples(README)[1].code)
    derived = project.spawn("-m", "mprules_cli", "derive", "waiting:waiting")
    project.write("waiting_rules.py", derived.stdout)
    assert "3 verified" in project.spawn("-m", "mprules_cli", "check", "waiting_rules.py").stdout
    run_python(project, README)


def test_the_readme_catches_its_wrong_rule_and_passes_the_right_one(project):
    wrong = python_examples(README)[0].code
    (command,) = commands(README)
    project.write("nodes.py", wrong)
    run_command(project, command)
    assert project.issues(wrong.replace("1.8 * celsius.variance", "1.8**2 * celsius.variance"), static=False) == []


def test_the_readme_links_to_every_page_and_to_nothing_else():
    links = set(re.findall(r"\]\(([^)#]+)", README))
    assert PAGES.keys() - links == {"README.md"}
    assert [link for link in links if not (ROOT / link).exists()] == []


@pytest.mark.parametrize("module", ["mprules", "mprules.distributions", "mprules.testing", "stdrules"])
def test_every_public_name_is_in_the_manual(module):
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", "\n".join(PAGES.values())))
    assert set(import_module(module).__all__) - set(re.findall(r"\w+", code)) == set()


def test_every_model_of_the_gallery_is_listed_and_tested():
    scripts = {path.stem for path in ROOT.glob("gallery/*.py")}
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/gallery/test_*.py"))
    assert set(re.findall(r"gallery/(\w+)\.py\)", PAGES["docs/gallery.md"])) == scripts
    assert set(re.findall(r"def test_(\w+)\(page\)", tests)) == scripts
