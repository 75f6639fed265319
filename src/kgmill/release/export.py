"""Writing a release, its additions or its changes in other tools' formats."""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from kgmill.audit.settings import AuditSettings
from kgmill.errors import KgmillError, UsageError, did_you_mean
from kgmill.extraction.settings import ExtractSettings
from kgmill.graph.tables import SCHEMAS
from kgmill.io.outputs import check_replaceable, user_output
from kgmill.io.sql import Connection, database
from kgmill.release import identifiers
from kgmill.release.contents import REMOVED_PROPERTIES
from kgmill.release.exporters.base import EMPTY_UNLESS_STORED, ExportJob, OutputFile, edge_files
from kgmill.release.formats import FALLBACK, FORMATS
from kgmill.release.store import LATEST, MERGED_ENTITIES, REMOVED, TRIPLES, VALUE_EDITS, WITHHELD, manifest_of

MEMORY_MEGABYTES = 1000
"""DuckDB spills to disk beyond this."""
STORED_BYTES_PER_BYTE_OF_MEMORY = 10
"""A sort that spills still holds a block of each of its runs, so a whole dump's release needs more."""
ONE_LINE = r"create macro one_line(text) as regexp_replace(coalesce(text::varchar, ''), '[\t\r\n]+', ' ', 'g')"
_CHANGED = """
    create view added as from triples where origin != 'source';
    create view removed as
    select *, 'judged wrong' as why from left_out semi join withheld using (head, relation, tail)
    union all select *, 'moved from a duplicate' from left_out anti join withheld using (head, relation, tail);
"""


@dataclass(frozen=True)
class ExportOptions:
    """What to export, and in which format. `export` describes each field."""

    form: str | None
    additions: bool
    changes: bool
    base: str | None
    key: str | None


def export(
    release: Path,
    form: str | None,
    out: Path,
    *,
    additions: bool = False,
    changes: bool = False,
    base: str | None = None,
    key: str | None = None,
) -> int:
    """Write the file or folder `out`, and return the number of triples in it, or for a patch of changes.

    `form` names the format, and None means the source's own. With `changes`, the result is a patch that turns the
    audited source into the release. `base` is the IRI that RDF puts before ids that are not IRIs, and `key` is the
    property by which Cypher finds a node.

    A file that kgmill did not write, or that has been edited since, is never replaced: the export is refused, and
    none of its files is written.
    """
    options = ExportOptions(form, additions, changes, base, key)
    return write_export(Path(release), Path(out), options)[1]


def write_export(release: Path, out: Path, options: ExportOptions, *, is_inside: bool = False) -> tuple[Path, int]:
    """Write an export, and return its path and its count. With `is_inside`, it gets its usual name inside `out`."""
    if options.additions and options.changes:
        raise UsageError("Choose --additions or --changes, not both. The changes include the additions.")
    if options.base and not identifiers.is_iri(options.base):
        raise UsageError(f"--base {options.base} is not an IRI, such as https://example.org/id/")
    form = options.form or own_format(release, changes=options.changes)
    list_files = _exporter(form, options.changes)
    if is_inside:
        out /= release.name + ("-changes" if options.changes else "-additions" if options.additions else "")
    _check_outside_releases(release.resolve(), out)
    with _open_release(release, options.additions) as connection:
        choices = (options.additions, options.base, options.key)
        job = ExportJob(connection, form, manifest_of(release), out, *choices, is_format_named=bool(options.form))
        files = list_files(job)
        if is_inside:
            out = out.with_name(out.name + _usual_suffix(form, files[0]))
        _check_not_read(release.resolve().parent.parent, out, files)
        return out, _write(out, files)


def _usual_suffix(form: str, file: OutputFile) -> str:
    """Return how an export's name ends, such as `.nt`, `-kgx` for a folder, or `.kgx.tsv` for one of its tables."""
    if file.name or not file.suffix:
        return FORMATS[form].suffix
    return file.suffix if file.suffix == f".{form}" else f".{form}{file.suffix}"


def own_format(release: Path, *, changes: bool = False) -> str:
    """Return the format that a release's sources are in, or with `changes` the format of a patch for them."""
    readers = {file.get("format") for file in edge_files(manifest_of(release))}
    names = [name for name, each in FORMATS.items() if readers.intersection(each.readers)]
    if changes:
        names = list(dict.fromkeys(FORMATS[name].patch_format or name for name in names))
    if len(names) > 1:
        raise UsageError(f"The sources have several formats ({', '.join(names)}). Choose one with --format.")
    return names[0] if names else FALLBACK


def _exporter(form: str, changes: bool) -> Callable[[ExportJob], list[OutputFile]]:
    """Return the function that lists the files of an export."""
    if form not in FORMATS:
        raise UsageError(f"There is no format {form}.{did_you_mean(form, FORMATS)}")
    module = importlib.import_module(f"kgmill.release.exporters.{FORMATS[form].module}")
    function: Callable[[ExportJob], list[OutputFile]] | None = getattr(module, "changes" if changes else "whole", None)
    if function:
        return function
    if not changes:
        raise UsageError(f"The format {form} is only for a patch. Add --changes.")
    raise UsageError(f"The format {form} cannot hold a patch. Use --format {FORMATS[form].patch_format or FALLBACK}.")


@contextmanager
def _open_release(release: Path, additions: bool) -> Iterator[Connection]:
    """Yield a connection with the views that `ExportJob` lists."""
    tables = {name: release / name for name in SCHEMAS if (release / name).is_dir()}
    tables |= {"triples": release / TRIPLES, "left_out": release / REMOVED, "withheld": release / WITHHELD}
    optional = {
        "removed_properties": REMOVED_PROPERTIES,
        "merged_entities": MERGED_ENTITIES,
        "value_edits": VALUE_EDITS,
    }
    tables |= {name: release / file for name, file in optional.items() if (release / file).exists()}
    stored_megabytes = sum(file.stat().st_size for file in release.rglob("*.parquet")) >> 20
    megabytes = max(MEMORY_MEGABYTES, stored_megabytes // STORED_BYTES_PER_BYTE_OF_MEMORY)
    with database(f"{megabytes}MB", **tables) as connection:
        for name in SCHEMAS.keys() - tables.keys():
            connection.from_arrow(SCHEMAS[name].empty_table()).create(name)
        connection.execute(EMPTY_UNLESS_STORED)
        connection.execute(_CHANGED)
        connection.execute(f"create view chosen as from {'added' if additions else 'triples'}; {ONE_LINE}")
        yield connection


def _check_outside_releases(release: Path, out: Path) -> None:
    """Refuse a place among the releases."""
    is_in_store = (release.parent / LATEST).is_symlink() or release.parent.name == "releases"
    if out.resolve().is_relative_to(release.parent if is_in_store else release):
        raise UsageError(f"{out} lies among the releases, which never change. Name another place.")


def _check_not_read(workspace: Path, out: Path, files: list[OutputFile]) -> None:
    """Refuse to write over or into an input of the workspace, even if kgmill wrote that."""
    targets = [(out / file.name).resolve() for file in files]
    for path in _inputs_of(workspace):
        # A source's folder may hold the workspace itself, whose subfolders are not read.
        if any(
            each.parent == path if workspace.is_relative_to(path) else each.is_relative_to(path) for each in targets
        ):
            raise KgmillError(f"{out} was not written, because the workspace reads {path}. Name another place.")


def _inputs_of(workspace: Path) -> list[Path]:
    """Return the paths of a workspace's sources and reference. A folder with no readable settings has none."""
    try:
        params = dict(YAML(typ="safe").load(workspace / "params.yaml"))
        sources = ExtractSettings.parse(params.get("extract"), "params.yaml").listed()
        reference = AuditSettings.parse(params.get("audit"), "params.yaml").reference
    except (OSError, TypeError, ValueError, YAMLError, KgmillError):
        return []
    locations = [*(source.location for source in sources), reference]
    return [(workspace / os.path.expanduser(each)).resolve() for each in locations if each]  # noqa: PTH111


def _write(out: Path, files: list[OutputFile]) -> int:
    """Write all of the files or none, and return the number of triples or changes in them."""
    if files[0].name and out.exists() and not out.is_dir():
        raise KgmillError(f"{out} is a file, and this format needs a folder. Name another place.")
    count = 0
    with ExitStack() as outputs:
        scratches = [outputs.enter_context(user_output(out / file.name)) for file in files]
        for file, scratch in zip(files, scratches, strict=True):
            count += file.write(scratch)
            check_replaceable(out / file.name, scratch)
    return count
