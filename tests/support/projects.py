"""Small projects on disk, and the command line run on them."""

import json
import os
import subprocess
import sys
from textwrap import dedent

from mprules_cli import app
from typer.testing import CliRunner

from mprules import check_rules

IMPORTS = "from dataclasses import dataclass\nfrom mprules import *\nfrom mprules.distributions import *\n"
NODE = f"""{IMPORTS}
@define_factor_node(type=Deterministic, interfaces=["out", "x"])
def increment(x):
    return x + 1
"""
RIGHT = """
@define_message_update_rule(increment, target="out", m=["x"])
def forwards(x: UnivariateNormal) -> NormalMeanVariance:
    return NormalMeanVariance(x.mean + 1, x.variance)
"""
WRONG = """
@define_message_update_rule(increment, target="x", m=["out"])
def backwards(out: UnivariateNormal) -> NormalMeanVariance:
    return NormalMeanVariance(out.mean + 1, out.variance)
"""
MALFORMED = """
@define_message_update_rule(increment, target="output", m=["x"])
def misspelt(x: UnivariateNormal) -> NormalMeanVariance:
    return NormalMeanVariance(x.mean + 1, x.variance)
"""
UNDEFINED = """
@define_factor_node(type=Deterministic, interfaces=["out", "x"])
class Opaque:
    pass
"""


class Project:
    def __init__(self, root):
        self.root = root

    def write(self, name, *texts):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(map(dedent, texts)), encoding="utf-8")
        return path

    def issues(self, *texts, **options):
        """The structural issues of a module with this source."""
        return check_rules(self.write("nodes.py", *texts), **{"static": True, **options})

    def run(self, *arguments):
        """Run `mprules` in this process."""
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    def json(self, *arguments):
        return json.loads(self.run("check", "--output-format", "json", *arguments).stdout)

    def spawn(self, *arguments, folder=".", **environment):
        """Run Python in a process of its own."""
        command, env = [sys.executable, *arguments], os.environ | environment
        return subprocess.run(command, cwd=self.root / folder, env=env, capture_output=True, text=True, timeout=120)


def found(issues):
    return [(issue.check, issue.rule) for issue in issues]
