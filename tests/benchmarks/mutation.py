"""How many small mistakes in `stdrules` verification catches. `python tests/benchmarks/mutation.py [PATTERN]`

Every function that a rule runs, and no definition does, is changed in one place at a time. A mutant that passes is
compared with the original on many fresh inputs, and counts as missed if any result differs.
"""

import ast
import copy
import re
import sys
import time
import warnings
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from types import CodeType, FunctionType

import numpy as np

import stdrules
from mprules.audit.verification.cases.case import draw_case
from mprules.audit.verification.cases.domain_inference import layouts_for
from mprules.audit.verification.cases.selection import CaseSelector
from mprules.audit.verification.checks.invoke import Raised, run, same_outcome
from mprules.audit.verification.one_rule import examine
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.process.watchdog import Stage, Watch
from mprules.distributions.draws import Draw, Style
from mprules.numerics.tables import OutOfReach
from mprules.rules.definition.evaluate import Definition
from mprules.rules.resolve.registry import registry

PACKAGE = Path(stdrules.__file__).parent
RULES = [rule for module in registry.modules().values() for rule in module.rules if not rule.unsupported]
OTHER_OPERATOR = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.Pow: ast.Mult}
NAIVE_MOMENTS = {
    "mean_inverse": "1 / {0}.mean",
    "mean_log": "__import__('numpy').log({0}.mean)",
    "mean_log_complement": "__import__('numpy').log(1 - {0}.mean)",
    "harmonic_mean": "{0}.mean",
    "inverse_of_mean": "{0}.mean_inverse",
    "geometric_weights": "{0}.mean",
    "second_moment": "({0}.second_moment - {0}.covariance)",
}


def changes(node):
    """Each kind of mistake that can be made in an expression, with the mistaken source."""
    text = ast.unparse(node)
    match node:
        case ast.BinOp(left, operator, right) if type(operator) in OTHER_OPERATOR:
            yield "flip a sign", f"-({text})"
            yield "scale by 1.01", f"1.01 * ({text})"
            yield "swap an operator", ast.unparse(ast.BinOp(left, OTHER_OPERATOR[type(operator)](), right))
            if isinstance(operator, ast.Add | ast.Sub):
                yield "drop a term", ast.unparse(left)
                yield (
                    "drop a term",
                    ast.unparse(right if isinstance(operator, ast.Add) else ast.UnaryOp(ast.USub(), right)),
                )
            if isinstance(operator, ast.Sub | ast.Div):
                yield "swap two inputs", ast.unparse(ast.BinOp(right, operator, left))
            if re.fullmatch(r"1 / \w+\.mean", text):
                yield "g(E[x]) for E[g(x)]", f"{text[4:]}_inverse"
        case ast.UnaryOp(ast.USub(), operand):
            yield "flip a sign", ast.unparse(operand)
        case ast.Constant(float()):
            yield "scale by 1.01", f"1.01 * {text}"
        case ast.Call(function, [first, second, *rest], keywords) if not text.startswith(("isinstance", "zip")):
            yield "swap two inputs", ast.unparse(ast.Call(function, [second, first, *rest], keywords))
        case ast.Attribute(value, name, ast.Load()):
            if name in NAIVE_MOMENTS:
                yield "g(E[x]) for E[g(x)]", NAIVE_MOMENTS[name].format(ast.unparse(value))
            if name in ("T", "mT"):
                yield "transpose", ast.unparse(value)
            if name in ("value", "geometric_weights", "p") or text == "a.mean_log":
                yield "transpose", f"({text}.mT if getattr({text}, 'ndim', 0) == 2 else {text})"
            if name.startswith("mean") or name in ("variance", "covariance", "precision", "weighted_mean", "value"):
                yield "scale by 1.01", f"1.01 * {text}"


def expressions(node):
    """The nodes of a function's body, but for annotations and the text of errors."""
    for child in node.body if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node):
        if not isinstance(child, ast.Raise) and child is not getattr(node, "annotation", None):
            yield child
            yield from expressions(child)


@cache
def functions():
    """Each top-level function of the package, with its syntax tree."""
    found = {}
    for path in sorted(PACKAGE.glob("*.py")):
        module = sys.modules.get(f"stdrules.{path.stem}")
        for tree in ast.parse(path.read_text(encoding="utf-8")).body if module else ():
            if isinstance(tree, ast.FunctionDef) and isinstance(getattr(module, tree.name), FunctionType):
                found[f"{path.stem}.{tree.name}"] = getattr(module, tree.name), tree
    return found


@contextmanager
def mutated(name, position, source):
    function, tree = functions()[name]
    tree = copy.deepcopy(tree)
    old = list(expressions(tree))[position]

    class Replace(ast.NodeTransformer):
        def visit(self, node):
            return ast.parse(source, mode="eval").body if node is old else self.generic_visit(node)

    module = compile(ast.fix_missing_locations(ast.Module([Replace().visit(tree)], [])), name, "exec")
    original = function.__code__
    function.__code__ = next(
        each for each in module.co_consts if isinstance(each, CodeType) and each.co_name == tree.name
    )
    try:
        yield
    finally:
        function.__code__ = original


def trace(index):
    """The functions that verifying a rule runs, and those of them that its definition runs."""
    names = {function.__code__: name for name, (function, _) in functions().items()}
    watch, used, defining = Watch(), set(), set()

    def note(frame, _event, _argument):
        if name := names.get(frame.f_code):
            (defining if watch.stage is Stage.DEFINITION else used).add(name)

    sys.settrace(note)
    conclusion = examine(RULES[index], 0, Meter(watch))
    sys.settrace(None)
    assert conclusion.status == "verified", (RULES[index].location, conclusion)
    return used, defining


def outcome(case):
    with suppress(Raised):
        return run(case, Meter(Watch()))


@cache
def fresh_cases(index):
    """Up to 150 inputs that verification with seed 0 has not seen, and what the unchanged rule gives for them."""
    rule, rng = RULES[index], np.random.default_rng(1234)
    definition = Definition(rule.spec, Meter(Watch()))
    selector = CaseSelector(rule, layouts_for(rule, definition), rng)
    cases = []
    for turn, choice in enumerate(np.resize(rng.permutation(len(selector.pool)), 150)):
        setup = selector.pool[choice]
        forms = list(selector.parametrisations(setup))
        draw = Draw(rng, (Style.ORDINARY, Style.LARGE, Style.ORDINARY, Style.SMALL, Style.ALIKE)[turn % 5])
        with suppress(OutOfReach):
            cases.append(draw_case(rule, setup.layout, setup.k, forms[rng.integers(len(forms))], draw, definition))
    return [(case, original) for case in filter(None, cases) if (original := outcome(case))]


def changes_a_result(index):
    def differs(case, original):
        found = outcome(case)
        return (
            not found
            or (found.logscale is None) != (original.logscale is None)
            or not same_outcome(case, original, found)
        )

    return any(differs(*pair) for pair in fresh_cases(index))


def fate(mutant):
    name, position, _, source, users = mutant
    with mutated(name, position, source):
        for index in users:
            if findings := examine(RULES[index], 0, Meter(Watch())).findings:
                return "raises" if findings[0].check == "rule-raises" else "caught"
    for index in users:
        fresh_cases(index)
    with mutated(name, position, source):
        return "missed" if any(map(changes_a_result, users)) else "equivalent"


def main(pattern=""):
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    start = time.perf_counter()
    with get_context("fork").Pool() as pool:
        users, defining = defaultdict(list), set()
        for index, (used, by_definition) in enumerate(pool.map(trace, range(len(RULES)))):
            defining |= by_definition
            for name in used:
                users[name].append(index)
        mutants = [
            (name, position, kind, source, users[name])
            for name, (_, tree) in functions().items()
            if users[name] and name not in defining and re.search(pattern, name)
            for position, node in enumerate(expressions(tree))
            for kind, source in changes(node)
        ]
        fates = pool.map(fate, mutants, chunksize=16)
    tally = defaultdict(Counter)
    for (name, position, kind, source, _), result in zip(mutants, fates, strict=True):
        tally[kind][result] += 1
        if result == "missed":
            print(f"missed in {name}: {ast.unparse(list(expressions(functions()[name][1]))[position])}  ->  {source}")
    tally["all"] = sum(tally.values(), Counter())
    print(f"\n{'mistake':22} {'by mathematics':>15} {'by raising':>11} {'missed':>7} {'no change':>10} {'caught':>8}")
    for kind, count in tally.items():
        caught = count["caught"] + count["raises"]
        share = caught / max(1, caught + count["missed"])
        missed, same = count["missed"], count["equivalent"]
        print(f"{kind:22} {count['caught']:15} {count['raises']:11} {missed:7} {same:10} {share:8.1%}")
    print(f"{len(mutants)} mutants of {len(RULES)} rules in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
