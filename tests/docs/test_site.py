"""The site builds with no warning, and holds what it generates."""

import pytest
from support.pages import ROOT

from mprules.audit.catalogue import checks

pytestmark = pytest.mark.slow


def built(project, plots):
    site = project.root / "site"
    run = project.spawn(
        *("-m", "mkdocs", "build", "--strict", "--config-file", ROOT / "mkdocs.yml", "--site-dir", site),
        MPRULES_DOCS_VERIFY="false",
        MPRULES_DOCS_PLOTS=plots,
    )
    assert run.returncode == 0, run.stderr
    return site


def test_the_site_builds_strictly(project):
    site = built(project, plots="false")

    def page(name):
        return (site / f"{name}.html").read_text(encoding="utf-8")

    entries = page("checks")
    assert [check.code for check in checks().values() if f"{check.code} {check.name}" not in entries] == []
    assert 'id="softdot"' in page("stdrules-coverage")
    assert r"\|" not in page("stdrules-coverage")
    assert "cholesky" in page("tutorials/pendulum")  # From the package's source.
    assert 'href="../loops.html"' in page("gallery/asia")


def test_the_site_has_every_plot(project):
    site = built(project, plots="true")
    for script in [ROOT / "tutorials/nile.py", *ROOT.glob("gallery/*.py")]:
        assert (site / script.relative_to(ROOT).with_suffix(".png")).read_bytes().startswith(b"\x89PNG")
