"""The site builds with no warning, and holds what it generates."""

from support.pages import ROOT

from mprules.audit.catalogue import checks


def test_the_site_builds_strictly(project):
    site = project.root / "site"
    run = project.spawn(
        *("-m", "mkdocs", "build", "--strict", "--config-file", ROOT / "mkdocs.yml", "--site-dir", site),
        MPRULES_DOCS_VERIFY="false",
    )
    assert run.returncode == 0, run.stderr

    def page(name):
        return (site / f"{name}.html").read_text(encoding="utf-8")

    entries = page("checks")
    assert [check.code for check in checks().values() if f"{check.code} {check.name}" not in entries] == []
    assert 'id="softdot"' in page("stdrules-coverage")
    assert r"\|" not in page("stdrules-coverage")
    assert "cholesky" in page("tutorials/pendulum")  # From the package's source.
    assert (site / "tutorials/nile.png").read_bytes().startswith(b"\x89PNG")
