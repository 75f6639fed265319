"""Sparing DVC most of its work on YAML, which takes longer than a small stage does.

DVC parses `params.yaml` again for each stage that names it, and `dvc.yaml` and `dvc.lock` for each question.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from dvc.utils.serialize import ParseError, dump_yaml, load_yaml, modify_yaml, parse_yaml

TEXTS_REMEMBERED = 16


@contextmanager
def parsing_once() -> Iterator[None]:
    """Within the block, DVC parses each text only once, and rewrites `dvc.lock` only to change it."""
    replacements = {
        "dvc.utils.serialize._yaml.parse_yaml": _parse,
        "dvc.utils.strictyaml.parse_yaml": _parse,
        "dvc.dvcfile.modify_yaml": _modify,
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        yield


@lru_cache(TEXTS_REMEMBERED)
def _remembered(text: str) -> Any:
    return parse_yaml(text, "")


def _parse(text: str, path: str, typ: str = "safe") -> Any:
    """Return a text's content. One that is malformed is parsed again, so that the error names its file."""
    if typ == "safe":
        with suppress(ParseError):
            return deepcopy(_remembered(text))
    return parse_yaml(text, path, typ)


@contextmanager
def _modify(path: str, fs: Any = None) -> Iterator[Any]:
    """Yield the content of a lock file, and write it back if it has changed. Other files keep their comments."""
    if Path(path).suffix != ".lock":
        with modify_yaml(path, fs) as content:
            yield content
        return
    before = load_yaml(path, fs) if Path(path).exists() else {}
    yield (content := deepcopy(before))
    if content != before:
        dump_yaml(path, content, fs)
