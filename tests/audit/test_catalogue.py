import json
from collections import defaultdict
from pathlib import Path
from typing import get_args

import pytest
from support.projects import Project

from mprules import AuditError
from mprules.audit import verification
from mprules.audit.catalogue import checks, selection
from mprules.rules import errors as problems

# These examples have a node without a definition on purpose.
UNDEFINED = {"no-definition", "unverified-rule"}
ALSO = {"inconsistent-rules": UNDEFINED, "unverified-rule": UNDEFINED, "invalid-suppression": UNDEFINED}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """The checks that each example sets off. Examples add to `prod`, so they run in a process of their own."""
    project = Project(tmp_path_factory.mktemp("examples"))
    for check in checks().values():
        project.write(f"{'hangs' if check.name == 'timeout' else 'ends'}/bad_{check.code}.py", check.setup, check.bad)
        project.write(f"ends/good_{check.code}.py", check.setup, check.good)
    by_file = defaultdict(set)
    for arguments in (["ends"], ["hangs", "--time-limit=0.5"]):
        done = project.spawn("-m", "mprules_cli", "check", "--output-format=json", *arguments)
        assert done.returncode == 1, done.stderr
        for issue in json.loads(done.stdout)["issues"]:
            by_file[Path(issue["file"]).stem].add(issue["check"])
    return by_file


@pytest.mark.parametrize("name", checks())
def test_the_bad_example_sets_off_its_check_alone(name, reported):
    assert reported[f"bad_{checks()[name].code}"] - (ALSO.get(name, set()) - {name}) == {name}


@pytest.mark.parametrize("name", checks())
def test_the_good_example_is_clean(name, reported):
    assert reported[f"good_{checks()[name].code}"] == (UNDEFINED if name == "inconsistent-rules" else set())


def test_every_fault_has_an_entry_with_a_code_of_its_own():
    assert {*get_args(problems.Check), *get_args(verification.Check)} <= checks().keys()
    codes = [check.code for check in checks().values()]
    assert codes == sorted(set(codes))


@pytest.mark.parametrize(
    ("select", "ignore", "expected"),
    [
        (["MP201", "ambiguous-rules"], [], {"duplicate-rule", "ambiguous-rules"}),
        (["mp201, mp202"], ["MP202"], {"duplicate-rule"}),
        ("MP9", "unused-suppression", {"invalid-suppression"}),
        (["MP201"], ["MP2"], {"duplicate-rule"}),
        (None, ["ALL"], set()),
    ],
)
def test_selection(select, ignore, expected):
    assert selection(select, ignore) == expected


def test_a_misspelt_check_is_refused_with_the_one_meant():
    with pytest.raises(AuditError, match="Did you mean 'duplicate-rule'"):
        selection(None, ["duplicate-rules"])
