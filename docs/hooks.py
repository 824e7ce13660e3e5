"""MkDocs hooks for what the site generates: the tutorials' pages and plot, the checks, and the coverage of stdrules."""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

import jupytext
from mkdocs.structure.files import File

from mprules.audit.catalogue import checks

TUTORIALS = Path(__file__).parents[1] / "tutorials"

GENERATED = re.compile(r"<!-- generated: (\w+) -->")
LONE_SOURCE_LINK = re.compile(r"^\[[^]]+\]\((unscented/\S+\.py)\)$", re.MULTILINE)
TUTORIAL_LINK = re.compile(r"\]\((?:\.\./(tutorials/))?(\w+)\.py\)")
CODE_SPAN = re.compile(r"`[^`\n]+`")


def on_files(files, config):
    for script in TUTORIALS.glob("*.py"):
        files.append(File.generated(config, f"tutorials/{script.stem}.md", content=tutorial_page(script)))
    files.append(File.generated(config, "tutorials/nile.png", content=nile_plot()))
    return files


def on_page_markdown(markdown, config, **_):
    sections = {"checks": check_entries, "coverage": lambda: stdrules_coverage(config.extra["verify"])}
    markdown = GENERATED.sub(lambda match: sections[match[1]](), markdown)
    markdown = TUTORIAL_LINK.sub(r"](\1\2.md)", markdown)
    # In a table, GitHub needs the pipe in `A \| B` escaped; Python-Markdown would show the backslash.
    return CODE_SPAN.sub(lambda match: match[0].replace(r"\|", "|"), markdown)


def tutorial_page(script):
    """The script's cells as Markdown. A link to a source file, alone on its line, becomes that source."""
    notebook = jupytext.read(script)
    notebook.metadata.jupytext.update(notebook_metadata_filter="-all", cell_metadata_filter="-all")
    page = jupytext.writes(notebook, "md")
    return LONE_SOURCE_LINK.sub(lambda link: fenced((TUTORIALS / link[1]).read_text(encoding="utf-8"), link[1]), page)


def nile_plot():
    with TemporaryDirectory() as folder:
        python(TUTORIALS / "nile.py", cwd=folder)
        return Path(folder, "nile.png").read_bytes()


def check_entries():
    parts = []
    for check in checks().values():
        parts += [
            f"## {check.code} {check.name}",
            f"**{check.severity.capitalize()}.** {check.what}",
            check.why,
            '??? note "What both examples begin with"',
            indent(fenced(check.setup), "    "),
            fenced(check.bad, "Bad"),
            fenced(check.good, "Good"),
        ]
    return "\n\n".join(parts)


def stdrules_coverage(verify):
    command = ["coverage", "stdrules", "--output-format", "markdown", *([] if verify else ["--static"])]
    return python("-m", "mprules_cli", *command)


def fenced(source, title=""):
    return f'```python title="{title}"\n{source.strip()}\n```'


def python(*arguments, cwd=None):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
