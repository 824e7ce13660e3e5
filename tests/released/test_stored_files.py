"""What users stored with version 0.1.0, kept beside the repository in ../shared/released."""

import json
import pickle

import numpy as np
import pytest
from support.projects import NODE
from support.reference import FOLDER

RELEASED = FOLDER.with_name("released")
pytestmark = pytest.mark.skipif(not RELEASED.is_dir(), reason=f"the stored files are not in {RELEASED}")


def test_pickled_distributions_keep_their_moments():
    stored = pickle.loads((RELEASED / "distributions.pickle").read_bytes())
    assert stored
    for distribution, mean, variance in stored:
        # The rebuilt one has no cached moments to answer from.
        for each in (distribution, distribution.with_params(*distribution.params)):
            np.testing.assert_allclose(each.mean, mean, rtol=1e-12)
            np.testing.assert_allclose(each.variance, variance, rtol=1e-12)


def test_no_rule_of_a_stored_coverage_report_is_lost(project):
    report = RELEASED / "coverage-v1.json"
    assert json.loads(report.read_bytes())["version"] == 1
    result = project.run("coverage", "stdrules", "--static", "--against", str(report))
    assert result.exit_code == 0, result.output


def test_the_rules_of_a_stored_coverage_report_are_read(project):
    project.write("nodes.py", NODE)
    result = project.run("coverage", "nodes.py", "--static", "--against", str(RELEASED / "coverage-v1.json"))
    assert result.exit_code == 1
    assert "lost" in result.output.lower()
