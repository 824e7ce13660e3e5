import importlib
import sys

import pytest
from support.projects import IMPORTS, MALFORMED, NODE, RIGHT, UNDEFINED, found

from mprules import AuditError, DeclarationError, check_rules
from mprules.audit.loading.targets import load_targets

CRASH = "raise RuntimeError('must not be imported')"


def rule_names(*targets, **options):
    return [rule.name for rule in load_targets(targets, **options).rules]


@pytest.fixture
def package(project):
    project.write("pyproject.toml", "")
    project.write("src/kit/__init__.py", "")
    project.write("src/kit/nodes.py", NODE)
    project.write("src/kit/deep/er/rules.py", IMPORTS, "from kit.nodes import increment\n", RIGHT)
    for never in ("src/kit/__main__.py", "src/kit/tests/test_it.py", "setup.py", "tests/helper.py", ".tox/x.py"):
        project.write(never, IMPORTS, CRASH)
    project.write("scripts/unrelated.py", CRASH)
    project.write("env/pyvenv.cfg", "")
    project.write("env/lib.py", IMPORTS, CRASH)
    return project


@pytest.mark.parametrize(
    "target",
    ["kit", "kit.deep.er.rules", "src/kit", "src/kit/", "src/kit/__init__.py", "src/kit/deep/er/rules.py", "src", "."],
)
def test_every_spelling_of_a_src_layout(package, target):
    assert rule_names(target) == ["forwards"]


def test_overlapping_targets_count_once(package):
    assert rule_names("kit", "src/kit/deep/er/rules.py", package.root) == ["forwards"]


def test_a_module_and_a_node_are_targets(package):
    load_targets(["kit.nodes"])
    assert rule_names(sys.modules["kit"]) == rule_names(sys.modules["kit.nodes"].increment) == ["forwards"]


def test_excluded_files_are_not_imported(package):
    package.write("src/kit/plots.py", CRASH)
    assert rule_names("kit", excluded=lambda path: path.name == "plots.py") == ["forwards"]


def test_a_namespace_package(project):
    project.write("pyproject.toml", "")
    project.write("src/acme/kit/__init__.py", NODE)
    project.write("src/acme/kit/rules.py", IMPORTS, "from acme.kit import increment\n", RIGHT)
    assert rule_names("src/acme/kit", "acme.kit", "acme") == ["forwards"]


@pytest.mark.parametrize("name", ["random.py", "numpy.py", "tabnanny.py", "my-rules.v2.py", "règles à moi.py"])
def test_a_file_is_checked_whatever_its_name(project, name):
    assert rule_names(project.write(name, NODE, RIGHT)) == ["forwards"]
    assert not hasattr(sys.modules.get(name.removesuffix(".py")), "forwards") or " " in name


def test_files_of_one_name_in_two_folders(project):
    project.write("a/rules.py", NODE, RIGHT)
    project.write("b/rules.py", NODE, RIGHT.replace("forwards", "second"))
    assert rule_names("a/rules.py", "b/rules.py", ".") == ["forwards", "second"]


def test_packages_of_one_name_are_refused(project):
    project.write("a/kit/__init__.py", NODE)
    project.write("b/kit/__init__.py", NODE)
    with pytest.raises(AuditError, match="'kit' is taken"):
        load_targets(["a/kit", "b/kit"])


def test_a_check_covers_only_what_its_targets_declare(project):
    project.write("base.py", NODE, UNDEFINED)
    extension = project.write("extension.py", IMPORTS, "from base import increment\n", RIGHT)
    assert check_rules(extension, static=True) == []
    assert [spec.name for spec in load_targets([extension]).subjects] == ["increment"]


def test_a_malformed_import_is_reported_since_the_target_would_not_import(project):
    project.write("base.py", NODE, MALFORMED)
    extension = project.write("extension.py", IMPORTS, "from base import increment\n", RIGHT)
    assert found(check_rules(extension, static=True)) == [("unknown-interface", "misspelt")]


def test_every_malformed_declaration_is_reported_at_its_line(project):
    second = MALFORMED.replace("misspelt(x: UnivariateNormal)", "bare(x, *, random)").replace("output", "out")
    issues = project.issues(NODE, MALFORMED, second, RIGHT)
    assert [(issue.code, issue.rule, issue.line) for issue in issues] == [
        ("MP103", "misspelt", 9),
        ("MP108", "bare", 13),
        ("MP110", "bare", 13),
    ]


def test_a_later_import_of_a_malformed_module_still_raises(project):
    project.issues(NODE, RIGHT)
    project.write("later.py", NODE, MALFORMED)
    importlib.invalidate_caches()
    with pytest.raises(DeclarationError):
        importlib.import_module("later")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1\nx / 0", r"ZeroDivisionError: division by zero\n  .*nodes.py:2: x / 0$"),
        ("def f(:", r"SyntaxError: .*\n  .*nodes.py:1: def f\(:$"),
        ("import not_installed", r"No module named 'not_installed'\n  .*nodes.py:1: import not_installed$"),
        ("import json\njson.loads('')", r"JSONDecodeError.*\n  .*nodes.py:2: json.loads"),
        (IMPORTS + "NormalMeanVariance(0, float('nan'))", r"variance.*\n  .*nodes.py:4: NormalMeanVariance"),
        ("import sys\nsys.exit(0)", r"calls sys.exit\(0\).*\n  .*nodes.py:2: sys.exit"),
        (NODE + MALFORMED + "list_rules(misspelt)", r"may be the cause:\n.*misspelt: increment has no interface"),
        ("import stdrules", "declares no node or rule"),
        ("", "declares no node or rule"),
    ],
)
def test_a_module_that_is_no_use(project, source, expected):
    with pytest.raises(AuditError, match=expected):
        project.issues(source)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("nowhere", "no file, folder or importable module"),
        ("stdrules.nowhere", "no file, folder or importable module"),
        ("nowhere.py", "does not exist"),
        ("no/where", "does not exist"),
        ("x" * 5000, "x"),
        ("notes.txt", "is not a Python file"),
        ("./empty", "declares no node or rule"),
        ("", "is empty"),
        (print, "not a declared node"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_target_that_is_no_use(project, target, expected):
    project.write("notes.txt", "")
    (project.root / "empty").mkdir()
    with pytest.raises(AuditError, match=expected):
        check_rules(target)


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("from mprules import PointMass", "Import it from mprules.distributions"),
        ("from mprules.distributions import Normal", "Choose from .*'NormalMeanVariance'"),
        ("from mprules import domains; domains.postive", "Did you mean 'positive'"),
    ],
)
def test_a_name_that_we_lack_gets_a_hint(project, source, hint):
    with pytest.raises(AuditError, match=f"hint: {hint}"):
        project.issues(source)


def test_one_empty_target_among_good_ones_is_refused(project):
    with pytest.raises(AuditError, match=r"blank\.py declares no"):
        check_rules(project.write("good.py", NODE), project.write("blank.py", ""))


def test_a_module_that_failed_can_be_mended_and_checked_again(project):
    with pytest.raises(AuditError):
        project.issues(NODE, RIGHT, CRASH)
    assert project.issues(NODE, RIGHT) == []


def test_an_edited_file_is_checked_as_it_is_now(project):
    assert project.issues(NODE, RIGHT) == []
    assert found(project.issues(NODE, RIGHT.replace('"out"', '"oot"'))) == [("unknown-interface", "forwards")]


def test_a_decorator_without_its_at_sign_is_reported(project):
    assert found(project.issues(NODE, RIGHT.replace("@", ""))) == [("invalid-option", "increment")]
