import io
import operator
import re

import pytest

from mprules import Model, ModelError, infer
from mprules.engine import display
from mprules.render import graph
from stdrules import NormalMeanVariance

HOSTILE = '<b>"x"</b> [red] \\ `|'


@pytest.fixture
def chain():
    g = Model()
    start = g.add(HOSTILE, NormalMeanVariance, 0.0, 1.0)
    with g.plate(4) as t:
        x = g.add("x", NormalMeanVariance, t.previous("x", start=start), 1.0)
        g.add("y", NormalMeanVariance, 2 * x, 1.0, observed=[1, 2, 3, 4])
    return g


def test_a_summary_shows_each_posterior():
    g = Model()
    g.add("y", NormalMeanVariance, g.add("x", NormalMeanVariance, 0.0, 10.0), 1.0, observed=2.0)
    text = str(infer(g, free_energy=True))
    assert re.search(r"x .*1\.818 .*0\.9535", text)
    assert "exact" in text and "2.2997044" in text


def test_names_stay_text(chain):
    result = infer(chain)
    assert HOSTILE in str(result)
    assert "<b>" not in result._repr_html_()
    assert r'label="<b>\"x\"</b> [red] \\ `|"' in chain.to_dot()
    assert not re.search(r'<b>|\[red\]|`|"x"<', chain.to_mermaid())


def test_pictures_show_plates_and_every_edge(chain):
    # Three normal nodes and a product with three edges each, and the chain's two.
    assert chain.to_dot().count(" -> ") == chain.to_mermaid().count(" -->") == 14
    assert 'label="x 4"' in chain.to_dot() and '["x 4"]' in chain.to_mermaid()
    assert chain._repr_markdown_().startswith("```mermaid\nflowchart")


def test_a_model_too_large_to_draw_is_refused(chain, monkeypatch):
    monkeypatch.setattr(graph, "MOST_NODES", 3)
    with pytest.raises(ModelError, match="at most 3"):
        chain.to_dot()


@pytest.mark.parametrize(("terminal", "wanted"), [(True, True), (True, False), (False, True)])
def test_a_long_run_shows_progress_on_a_terminal_only(chain, monkeypatch, terminal, wanted):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(display, "_PATIENCE", -1)
    infer(chain, iterations=3, progress=wanted)
    assert ("iterations" in screen.getvalue()) == (terminal and wanted)


def test_mermaid_is_refused_past_the_500_edges_that_it_draws():
    g = Model()
    terms = [g.add(f"x{j}", NormalMeanVariance, 0, 1) for j in range(99)]
    g.add("small", operator.add, *terms)
    assert g.to_mermaid().count(" -->") == 397
    g = Model()
    g.add("large", operator.add, g.add("x", NormalMeanVariance, 0, 1), *range(500))
    with pytest.raises(ModelError, match=r"505 edges.*to_dot"):
        g.to_mermaid()
    assert g._repr_markdown_() is None and g.to_dot().count(" -> ") == 505
