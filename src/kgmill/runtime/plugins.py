"""Plug-ins: modules outside kgmill that add to one of its registries when they are imported.

Each kind of plug-in, such as "readers" or "members", is found in two ways. An installed package names its module in
the entry-point group `kgmill.readers`. A lone file is listed in the environment variable `KGMILL_READERS`, which
separates paths as `PATH` does. Stages and worker processes inherit both.
"""

import importlib
import os
import sys
from functools import lru_cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from kgmill.errors import KgmillError


def load_plugins(kind: str) -> None:
    """Import every plug-in of this kind. A module that is already imported does not run again."""
    for module in _plugin_modules(kind):
        try:
            importlib.import_module(module)
        except Exception as error:
            raise KgmillError(f"The plug-in {module} could not be loaded: {type(error).__name__}: {error}") from error


def plugin_files(kind: str) -> list[str]:
    """Return the source files of every plug-in of this kind, for a stage's fingerprint. No plug-in is run."""
    files: list[Path] = []
    for module in _plugin_modules(kind):
        spec = find_spec(module.partition(".")[0])
        if spec and spec.submodule_search_locations:
            files += [file for folder in spec.submodule_search_locations for file in Path(folder).rglob("*.py")]
        elif spec and spec.origin:
            files.append(Path(spec.origin))
    return sorted(set(map(str, files)))


@lru_cache
def _installed(kind: str, _folders: tuple[tuple[Path, int], ...]) -> tuple[str, ...]:
    """Return the modules of the installed plug-ins. Every package is read, but only again once a folder has changed."""
    return tuple(sorted(entry.module for entry in entry_points(group=f"kgmill.{kind}")))


def _plugin_modules(kind: str) -> list[str]:
    """Return the names of the plug-ins' modules, and make the lone files among them importable."""
    folders = tuple((folder, folder.stat().st_mtime_ns) for folder in map(Path, sys.path) if os.access(folder, os.R_OK))
    modules = list(_installed(kind, folders))
    variable = f"KGMILL_{kind.upper()}"
    for listed in filter(None, os.environ.get(variable, "").split(os.pathsep)):
        file = Path(listed).expanduser().resolve()
        if not file.is_file() or file.suffix != ".py" or "." in file.stem:
            raise KgmillError(f"{variable} lists {file}, which is not a Python module. Give the full path of NAME.py.")
        # Worker processes receive this search path, and import the plug-in by name when they unpickle its work.
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        spec = find_spec(file.stem)
        if not spec or not spec.origin or Path(spec.origin).resolve() != file:
            raise KgmillError(f"{variable} lists {file}, but another module is called {file.stem}. Rename the file.")
        modules.append(file.stem)
    return modules
