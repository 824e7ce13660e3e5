"""A user's text in a report is no command to whatever reads the report."""

import json

import pytest
from support.projects import NODE, RIGHT

MESSAGE = "bad\n::error file=a.py::forged\n \t::stop-commands::x\nsee ##[error]forged {0} {}"
RAISING = NODE + RIGHT.replace("return ", f"raise OSError({MESSAGE!r})  # ##[warning]\n    return ")


@pytest.mark.parametrize("form", ["full", "concise"])
def test_no_line_is_a_workflow_command(project, form):
    project.write("nodes.py", RAISING)
    printed = project.run("check", "nodes.py", "--output-format", form).stdout
    assert printed.count("forged") >= 2
    assert "##[" not in printed and not any(line.lstrip().startswith("::") for line in printed.splitlines())


def test_braces_in_sarif_messages_are_doubled(project):
    project.write("nodes.py", RAISING)
    (run,) = json.loads(project.run("check", "nodes.py", "--output-format", "sarif").stdout)["runs"]
    # str.format reads braces as SARIF 3.11.5 does.
    assert "forged {0} {}" in run["results"][0]["message"]["text"].format()
    assert all(rule["fullDescription"]["text"].format() for rule in run["tool"]["driver"]["rules"])
