"""Rechecking a release: its files against its manifest, and its audit against the stored labels."""

import tempfile
from pathlib import Path

from kgmill.audit.outcome import OUTCOME, Outcome
from kgmill.audit.verify import replay
from kgmill.io.files import file_hash, read_json
from kgmill.io.sql import database
from kgmill.release.history import ReleaseHistory
from kgmill.release.store import AUDIT, HISTORY, MANIFEST, REMOVED, TRIPLES, damage, manifest_of

AUDITED_TRIPLES = """
    select head, relation, tail from released where origin = 'source'
    union all select head, relation, tail from removed
"""


def verify(release: Path, labels: Path, audits: Path, downloads: Path | None = None) -> list[str]:
    """Return a sentence for each thing that is wrong with a release. The list is empty if the release holds."""
    if problems := damage(release):
        return problems
    manifest = manifest_of(release)
    for record in ReleaseHistory(audits / HISTORY).records:
        if record.describes(manifest) and record.manifest_hash != file_hash(release / MANIFEST):
            return [f"{release / MANIFEST} has changed since {audits / HISTORY} recorded it."]

    # The two records are compared as they were written, before any migration of the outcome's format.
    stored_gates = read_json(release / AUDIT / OUTCOME)["gates"]
    outcome = Outcome.load(release / AUDIT)
    if {outcome.verdict, manifest["audit"]["verdict"]} != {"pass"} or manifest["audit"]["gates"] != stored_gates:
        problems.append("The manifest and the audit's outcome do not record the same pass.")
    with (
        tempfile.TemporaryDirectory(prefix="kgmill-") as scratch,
        database(released=release / TRIPLES, removed=release / REMOVED) as connection,
    ):
        held = dict(connection.sql("select origin, count(*) from released group by origin").fetchall())
        for origin, certified in {"predicted": outcome.predicted, "implied": outcome.implied}.items():
            if held.get(origin, 0) > certified:
                problems.append(f"It holds {held[origin]:,} {origin} triples, and the audit certified {certified:,}.")
        audited = Path(scratch) / "audited.parquet"
        connection.sql(AUDITED_TRIPLES).write_parquet(str(audited))
        return problems + replay(release / AUDIT, labels, audits, audited, downloads)
