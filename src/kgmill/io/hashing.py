"""Content hashes of files, folders and a module's code, reused while a file's size and times stay."""

import ast
import hashlib
import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from kgmill.errors import KgmillError
from kgmill.io.files import file_hash
from kgmill.io.records import RecordFormat

RESOURCES = "resources"
KNOWN_HASHES = RecordFormat("a record of hashes")


def files_in(path: Path) -> list[Path]:
    """Return a file itself, or the files below a folder in name order. Hidden files are left out."""
    if not path.is_dir():
        return [path] if path.exists() else []

    def is_hidden(file: Path) -> bool:
        return any(part.startswith(".") for part in file.relative_to(path).parts)

    return sorted(file for file in path.rglob("*") if not is_hidden(file) and file.is_file())


def combined(lines: Iterable[str]) -> str:
    """Return one hash of several lines of text."""
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()


class Hasher:
    """Hashes files, and remembers each hash while the file's size and times stay the same.

    It keeps what it knows in the file `memory`, which can be deleted at any time.
    """

    def __init__(self, memory: Path, algorithm: str = "sha256") -> None:
        self._memory = memory
        self._algorithm = algorithm
        self._known: dict[str, Any] = {}
        self._modules: dict[str, Path | None] = {}
        with suppress(FileNotFoundError, KgmillError):
            self._known = KNOWN_HASHES.read(memory)
        self._saved = dict(self._known)

    def save(self) -> None:
        """Store the hashes that are new since the last save."""
        if self._known != self._saved:
            KNOWN_HASHES.write(self._memory, self._known)

    def file(self, path: Path) -> str:
        """Return the hash of a file's content."""
        return str(self._entry(path)["hash"])

    def content(self, path: Path) -> str:
        """Return a hash of a file or folder that is the same wherever it is moved."""
        return combined(f"{file.relative_to(path)} {self.file(file)}" for file in files_in(path))

    def code(self, module: str) -> str:
        """Return a hash of every kgmill module that `module` can import.

        It also covers the `resources` folder beside each module that mentions one.
        """
        hashes: dict[str, str] = {}
        waiting = [module]
        while waiting:
            name = waiting.pop()
            if name in hashes or not (file := self._source(name)):
                continue
            entry = self._entry(file)
            if "imports" not in entry:
                source = file.read_bytes()
                package = name if file.name == "__init__.py" else name.rpartition(".")[0]
                entry["imports"] = sorted(set(_imports(ast.parse(source, file), package)))
                entry["names_resources"] = RESOURCES.encode() in source
            resources = self.content(file.parent / RESOURCES) if entry["names_resources"] else ""
            hashes[name] = entry["hash"] + resources
            waiting += entry["imports"]
        return combined(f"{name} {digest}" for name, digest in sorted(hashes.items()))

    def _entry(self, file: Path) -> dict[str, Any]:
        """Return what is known of a file, after hashing it again if it has changed."""
        status = file.stat()
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        key = ascii(str(file.absolute()))
        if self._known.get(key, {}).get("stamp") != stamp:
            self._known[key] = {"stamp": stamp, "hash": file_hash(file, self._algorithm)}
        entry: dict[str, Any] = self._known[key]
        return entry

    def _source(self, name: str) -> Path | None:
        """Return a module's file without running it, or None if `name` is something inside a module."""
        if name not in self._modules:
            parent = self._source(name.rpartition(".")[0]) if "." in name else None
            is_inside = "." in name and not (parent and parent.name == "__init__.py")
            if is_inside:
                spec = None
            elif parent and name.count(".") > 1:
                # The usual search would import the module's package, and with it any library that the package uses.
                spec = PathFinder.find_spec(name, [str(parent.parent)])
            else:
                spec = importlib.util.find_spec(name)
            self._modules[name] = Path(spec.origin) if spec and spec.origin else None
        return self._modules[name]


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    """Yield the kgmill names that code imports, inside functions too."""
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        names = [base, *(f"{base}.{alias.name}" for alias in node.names)]
    yield from (name for name in names if name.startswith("kgmill."))
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _imports(child, package)
