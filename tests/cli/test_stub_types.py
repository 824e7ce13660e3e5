import subprocess
import sys

import pytest

NODE = """
from mprules import Stochastic, define_factor_node, domains
from mprules.distributions import MvNormalMeanPrecision, Value


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "mean", "precision"],
    domains={"out": domains.real_vector("d"), "mean": domains.real_vector("d"), "precision": domains.positive_definite},
)
def noisy(mean: Value, precision: Value) -> MvNormalMeanPrecision:
    return MvNormalMeanPrecision(mean, precision)
"""
ENERGY = "return (precision.mean * (out.covariance + mean.second_moment)).sum() - precision.mean_logdet"


@pytest.mark.slow
def test_mypy_accepts_stubs_that_read_the_moments_of_their_inputs(project, pytestconfig):
    project.write("nodes.py", NODE)
    stubs = project.run("stub", "nodes.py:noisy", "--factorisation", "mean-field").stdout
    filled = ENERGY.join(stubs.rsplit("raise NotImplementedError", 1))
    path = project.write("nodes.py", NODE, filled.replace("from nodes import noisy", ""))
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
