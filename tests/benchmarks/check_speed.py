"""How long `mprules check --static` takes: against importing numpy and scipy, and as the rules grow tenfold."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mprules import check_rules

IMPORTS = """
from mprules import Deterministic, define_factor_node, define_message_update_rule
from mprules.distributions import Distribution, NormalMeanVariance, PointMass, UnivariateNormal
"""
NODE = """
@define_factor_node(type=Deterministic, interfaces=["out", "a", "b"])
def node{number}(a, b):
    return a + b
"""
RULE = """
@define_message_update_rule(node{number}, target="{target}", m={reads})
def rule{name}(first: {first}, second: {second}) -> NormalMeanVariance:
    return NormalMeanVariance(first.mean + second.mean, first.variance + second.variance)
"""
SIGNATURES = [
    ("out", ["a", "b"], "UnivariateNormal", "UnivariateNormal | PointMass"),
    ("out", ["a", "b"], "UnivariateNormal | PointMass", "UnivariateNormal"),
    ("out", ["a", "b"], "UnivariateNormal", "UnivariateNormal"),
    ("a", ["out", "b"], "UnivariateNormal", "Distribution"),
    ("b", ["out", "a"], "UnivariateNormal", "Distribution"),
]


def many_nodes(rules):
    parts = [IMPORTS]
    for number in range(rules // len(SIGNATURES)):
        parts.append(NODE.format(number=number))
        for index, (target, reads, first, second) in enumerate(SIGNATURES):
            name = f"{number}_{index}"
            parts.append(RULE.format(number=number, name=name, target=target, reads=reads, first=first, second=second))
    return "".join(parts)


def one_table(rules):
    parts = [IMPORTS, NODE.format(number=0)]
    for name in range(rules):
        parts.append(f"class Kind{name}: ...")
        parts.append(
            RULE.format(number=0, name=name, target="out", reads=["a", "b"], first=f"Kind{name}", second="PointMass")
        )
    return "".join(parts)


def seconds(action, *arguments, **keywords):
    start = time.perf_counter()
    action(*arguments, **keywords)
    return time.perf_counter() - start


def commands(*argument_lists):
    """The best of several interleaved runs of each Python command."""
    rounds = [
        [seconds(subprocess.run, [sys.executable, *each], check=True, capture_output=True) for each in argument_lists]
        for _ in range(9)
    ]
    return map(min, zip(*rounds, strict=True))


def in_process(folder, source, rules):
    times = []
    for repeat in range(3):
        path = folder / f"{source.__name__}_{rules}_{repeat}.py"
        path.write_text(source(rules))
        times.append(seconds(check_rules, path, static=True))
    return min(times)


def main(folder):
    (folder / "fifty").mkdir()
    (folder / "fifty/__init__.py").write_text(many_nodes(50))
    baseline, check, usage = commands(
        ["-c", "import numpy, scipy.special"],
        ["-m", "mprules_cli", "check", "--static", str(folder / "fifty")],
        ["-m", "mprules_cli", "--help"],
    )
    print(f"import numpy, scipy.special  {baseline * 1e3:6.0f} ms")
    print(f"check --static, 50 rules     {check * 1e3:6.0f} ms  {check / baseline:.2f}x (at most 3x)")
    print(f"--help                       {usage * 1e3:6.0f} ms  {usage / baseline:.2f}x")
    for source in (many_nodes, one_table):
        times = {rules: in_process(folder, source, rules) for rules in (50, 500, 5000)}
        steps = ", ".join(f"{rules} rules {time * 1e3:.0f} ms" for rules, time in times.items())
        growth = f"{times[500] / times[50]:.1f}x and {times[5000] / times[500]:.1f}x"
        print(f"{source.__name__}: {steps}; {growth} (at most 12x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
