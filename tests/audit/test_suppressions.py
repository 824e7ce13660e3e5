import pytest
from support.projects import IMPORTS, NODE, RIGHT, UNDEFINED, WRONG, found

from mprules import check_rules

COMMENT = "# mprules: ignore[MP112] defined elsewhere"
DECORATOR = "@define_factor_node(\n    type=Deterministic,{}\n    interfaces=['out', 'x'],\n)"


@pytest.mark.parametrize(
    "source",
    [
        f"{COMMENT}\n{DECORATOR.format('')}\nclass Opaque: ...",
        f"{COMMENT}\n# and more words\n{DECORATOR.format('')}\nclass Opaque: ...",
        f"{DECORATOR.format(COMMENT)}\nclass Opaque: ...",
        f"{DECORATOR.format('')}\nclass Opaque:  # noqa: D101  {COMMENT}\n    pass",
        f"{DECORATOR.format('')}\nclass Opaque:  #mprules:ignore[no-definition]: a reason\n    pass",
        f"class Opaque: ...\n{DECORATOR.format('')[1:]}(Opaque)  {COMMENT}",
    ],
)
def test_a_comment_silences_its_own_declaration_alone(project, source):
    issues = project.issues(IMPORTS, source, UNDEFINED.replace("Opaque", "Next"))
    assert found(issues) == [("no-definition", "Next")]


def test_text_in_a_string_is_no_comment(project):
    assert found(project.issues(IMPORTS, f"'''\n{COMMENT}'''", UNDEFINED)) == [("no-definition", "Opaque")]


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("ignore[MP112]", "no reason"),
        ("ignore[MP112] --", "no reason"),
        ("ignore it", "names no check"),
        ("noqa", "names no check"),
        ("ignore[MP1] why", "several checks"),
        ("ignore[MP777] why", "not the code or name"),
    ],
)
def test_a_malformed_comment_suppresses_nothing(project, comment, expected):
    invalid, original = project.issues(IMPORTS, f"# mprules: {comment}", UNDEFINED)
    assert (invalid.check, original.check) == ("invalid-suppression", "no-definition")
    assert expected in invalid.message


def test_each_stale_code_of_a_comment_is_reported(project):
    (issue,) = project.issues(IMPORTS, "# mprules: ignore[MP112, MP201] why", UNDEFINED)
    assert (issue.check, issue.line, issue.message[:5]) == ("unused-suppression", 4, "MP201")


def test_a_comment_is_not_stale_when_its_check_did_not_run(project):
    path = project.write("nodes.py", NODE, "# mprules: ignore[wrong-result] known", RIGHT)
    assert check_rules(path, static=True) == check_rules(path, ignore=["wrong-result"]) == []
    assert found(check_rules(path)) == [("unused-suppression", "forwards")]


def test_a_suppressed_wrong_rule_is_not_counted_as_verified(project):
    project.write("nodes.py", NODE, RIGHT, "# mprules: ignore[wrong-result] known", WRONG)
    report = project.json("nodes.py")
    assert (report["issues"], report["summary"]) == ([], {"rules": 2, "verified": 1, "unverified": 0})
