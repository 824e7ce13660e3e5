"""The CPU time of `mprules check`, its forks included, against the same check with `--static`.

`python tests/benchmarks/verification_speed.py [SEEDS]` also counts the alarms on `stdrules` over that many seeds.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import stdrules  # noqa: F401
from mprules.audit.verification import verify_rules
from mprules.rules.resolve.registry import registry

FIVE_RULES = """
import math
{imports}
from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule, domains
from mprules.distributions import Gamma, GammaShapeRate, NormalMeanPrecision, PointMass, UnivariateNormal

Scalar, Positive = UnivariateNormal | PointMass, Gamma | PointMass

@define_factor_node(type=Stochastic, interfaces=["out", "mean", "precision"], domains={{"precision": domains.positive}})
def noisy(mean, precision):
    return {distribution}

@define_message_update_rule(noisy, "out", m=["mean"], q=["precision"])
@define_message_update_rule(noisy, "mean", m=["out"], q=["precision"])
def through(other: UnivariateNormal, precision: Positive):
    return NormalMeanPrecision(other.mean, 1 / (other.variance + 1 / precision.mean))

@define_message_update_rule(noisy, "out", q=["mean", "precision"])
def around(mean: Scalar, precision: Positive):
    return NormalMeanPrecision(mean.mean, precision.mean)

@define_message_update_rule(noisy, "precision", q=["out", "mean"])
def towards_precision(out: Scalar, mean: Scalar):
    return GammaShapeRate(1.5, ((out.mean - mean.mean) ** 2 + out.variance + mean.variance) / 2)

@define_average_energy(noisy, q=["out", "mean", "precision"])
def energy(out: Scalar, mean: Scalar, precision: Positive):
    return (math.log(2 * math.pi) - precision.mean_log) / 2 + precision.mean * towards_precision(out, mean).rate
"""
DEFINITIONS = {
    "5 rules": ("", "NormalMeanPrecision(mean, precision)"),
    "5 rules, scalar scipy.stats": ("from scipy import stats", "stats.norm(mean, 1 / math.sqrt(precision))"),
}


def seconds(*arguments):
    before = os.times()
    subprocess.run([Path(sys.executable).with_name("mprules"), "check", *arguments], check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def compile_imports(folder):
    """An ordinary installation has bytecode. Without it, most of a small check's time goes to compiling scipy."""
    os.environ["PYTHONPYCACHEPREFIX"] = folder
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    modules = (
        "scipy.stats, rich.progress, stdrules, mprules_cli, mprules.audit.checking, mprules.audit.mathematics.assess"
    )
    subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)


def main(seeds="0"):
    with tempfile.TemporaryDirectory() as folder:
        compile_imports(folder)
        targets = {"stdrules": "stdrules"}
        for number, (name, (imports, distribution)) in enumerate(DEFINITIONS.items()):
            targets[name] = Path(folder, f"five_{number}.py")
            targets[name].write_text(FIVE_RULES.format(imports=imports, distribution=distribution), encoding="utf-8")
        for name, target in targets.items():
            static, full = seconds("--static", target), seconds("--strict", target)
            print(f"{name:30} {full:6.2f} s, {full / static:5.1f} times the static check")
    rules = [rule for module in registry.modules().values() for rule in module.rules if not rule.unsupported]
    statuses = Counter()
    for seed in range(int(seeds)):
        for verdict in verify_rules(rules, seed=seed):
            statuses[verdict.status] += 1
            if verdict.status != "verified":
                print(f"seed {seed}, {verdict.rule.location}: {verdict.reason or verdict.findings[0].message}")
    if statuses:
        print(f"{len(rules)} rules over {seeds} seeds: {dict(statuses)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
