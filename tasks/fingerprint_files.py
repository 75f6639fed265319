"""The files that the stage `fingerprint` writes. A stage that reads them imports only this, and not that stage."""

from pathlib import Path

from kgmill.io.hashing import files_in
from kgmill.io.records import Content, RecordFormat

from . import paths

FINGERPRINT_FORMAT = RecordFormat("a stage's fingerprint")


def stored_fingerprints(root: Path) -> dict[str, Content]:
    """Return the fingerprints that were last written, by the stage's name."""
    return {file.name: FINGERPRINT_FORMAT.read(file) for file in files_in(root / paths.FINGERPRINTS)}
