"""Sorting targets by the project whose settings they take."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from glob import escape
from pathlib import Path

from mprules.audit.loading.discovery import nested_projects
from mprules.audit.loading.namespaces import is_package
from mprules.audit.settings import Settings, read_settings, settings_for


def by_project(targets: Iterable[str]) -> dict[Settings, list[str | Path]]:
    """A folder that holds other projects is split into a `Path` for each, to be searched under its own settings."""
    projects: dict[Settings, list[str | Path]] = defaultdict(list)
    for target in targets:
        settings, inner = settings_for(target), {}
        if os.path.lexists(target) and (folder := Path(target).resolve()).is_dir():
            nested = () if is_package(folder) else nested_projects(folder, settings.excludes)
            inner = {each: own for each in nested if (own := read_settings(each / "pyproject.toml"))}
        if not inner:
            projects[settings].append(target)
            continue
        for part, own in {folder: settings, **inner}.items():
            below = [escape(str(each)) for each in inner if part in each.parents]
            projects[replace(own, exclude=(*own.exclude, *below))].append(part)
    return projects
