"""Reading sources, or tables in memory, into a graph folder. Nothing is written unless every line is accounted for."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from kgmill.errors import KgmillError
from kgmill.extraction import folders
from kgmill.extraction.account import describe, examples_of, notes_on, reading_of
from kgmill.extraction.dumps import CHECKPOINT_SUFFIX
from kgmill.extraction.merge import write_tables
from kgmill.extraction.property_graphs.layout import EDGES, NODES
from kgmill.extraction.readers.graph_table import read_in_memory
from kgmill.extraction.readers.registry import PLUGIN_KIND
from kgmill.extraction.reading import NoTriplesError
from kgmill.extraction.settings import ExtractSettings, Source
from kgmill.extraction.sources import PlannedFile, ResolvedSource, SourceResolver
from kgmill.extraction.writer import GraphWriter, SampleComplete
from kgmill.io.download import fetch
from kgmill.io.files import file_hash
from kgmill.io.hashing import combined
from kgmill.io.streams import TruncatedFileError
from kgmill.runtime.environment import cache_folder
from kgmill.runtime.plugins import plugin_files
from kgmill.runtime.progress import warn
from kgmill.runtime.wording import counted
from kgmill.runtime.workers import LOCAL, Workers

IN_MEMORY = "memory"
"""The name of the source that tables in memory make, in the manifest and in the `sources` column."""
_SHOWN_REJECTS = 5
_SHOWN_CHARACTERS = 100
_BLOCKS_WORTH_RESUMING = 2
_SETTINGS_AFTER_PARSING = {
    "sources",
    "mediators",
    "max_rejected_share",
    "excerpt",
    "example_false_share",
    "numbers",
    "axioms",
}
_EXCERPT_ADVICE = "If it is meant to be an excerpt, pass --excerpt or set extract.excerpt."


@dataclass(frozen=True)
class Sampling:
    """How little of large sources to read, when only their account is wanted."""

    whole_bytes: int = 4 << 20
    """A file of up to this size is read whole."""
    lines: int = 50_000
    files: int = 50
    """The most files of one source that are read."""
    download: Callable[[str, Path], Path] = fetch
    cut: set[Path] = field(default_factory=set)
    """The downloads that hold only the beginning of their file."""


def extract(
    sources: Sequence[str | Path | Source],
    out: Path,
    settings: ExtractSettings | None = None,
    *,
    downloads: Path | None = None,
    partial: Path | None = None,
    workers: Workers = LOCAL,
    sampling: Sampling | None = None,
) -> dict[str, Any]:
    """Read the sources into the folder `out`, and return its manifest.

    `settings` gives every option but the sources. Finished blocks wait in `partial`, by default a hidden folder
    beside `out`, so that a killed extraction resumes.
    """
    settings, out = settings or ExtractSettings(), Path(out)
    locations = [str(source) if isinstance(source, Path) else source for source in sources]
    listed = ExtractSettings.parse({"sources": locations}, "sources").listed()
    with _extraction_scratch(out, partial) as scratch:
        resolver = SourceResolver(settings, downloads or cache_folder() / "downloads", scratch, workers)
        if sampling:
            resolver = replace(resolver, download=sampling.download, cut=sampling.cut)
        resolved = [resolver.resolve(source) for source in dict.fromkeys(listed)]
        for planned in chain.from_iterable(source.files for source in resolved):
            folders.check_not_inside(planned.file.path, planned.file.name, out)
        parsing = _parsing_fingerprint(settings)
        writers: list[GraphWriter] = []
        described = [
            _read_source(source, number, scratch, parsing, writers, sampling) for number, source in enumerate(resolved)
        ]
        if writers and "rdf" in writers[0].shared:
            from kgmill.extraction.rdf.settling import settle  # Only RDF needs what this imports.

            settle(writers)
        folders.empty_scratch(scratch, keep=[writer.folder for writer in writers])
        return _publish(writers, described, out, settings)


def extract_tables(
    triples: object,
    out: Path,
    settings: ExtractSettings | None = None,
    *,
    entities: object = None,
    relations: object = None,
    denied: object = None,
) -> dict[str, Any]:
    """Turn pandas, Polars or Arrow tables into the graph folder `out`, and return its manifest.

    The tables have the same columns, and pass the same checks, as files of triples, entities and relations.
    """
    settings, out = settings or ExtractSettings(), Path(out)
    tables: list[tuple[str, object, Callable[[GraphWriter, object], None]]] = [
        ("triples", triples, partial(read_in_memory, settings=settings, role=EDGES)),
        ("denied", denied, lambda writer, table: writer.add_statements(table, denied=True)),
        ("entities", entities, partial(read_in_memory, settings=settings, role=NODES)),
        ("relations", relations, GraphWriter.add_relations),
    ]
    with _extraction_scratch(out) as scratch:
        folders.empty_scratch(scratch)
        writers, files = [], []
        for kind, table, add_table in tables:
            writer = GraphWriter(f"the {kind} table", 0, scratch / kind, line_word="row")
            if table is not None:
                writer.folder.mkdir()
                add_table(writer, table)
                _check_losses(writer, settings)
                writers.append(writer)
                files.append(_describe_file(writer, combined(map(file_hash, sorted(writer.folder.iterdir())))))
            if kind == "triples" and not writer.counts.kept:
                raise KgmillError("the triples table holds no triples.")
        return _publish(writers, [_describe_source(IN_MEMORY, files, ignored=[])], out, settings)


@contextmanager
def _extraction_scratch(out: Path, partial: Path | None = None) -> Iterator[Path]:
    """Check that `out` may be replaced, and yield the folder for staged batches, which a later run can resume from."""
    folders.check_replaceable(out)
    target = out.resolve()
    scratch = partial.absolute() / "staged" if partial else target.with_name(f".{target.name}.partial")
    with folders.scratch_folder(scratch, out):
        try:
            yield scratch
        except KgmillError:
            if len(list(scratch.glob(f"*/*{CHECKPOINT_SUFFIX}"))) < _BLOCKS_WORTH_RESUMING:
                folders.remove_scratch(scratch)
            raise
        folders.remove_scratch(scratch)


def _parsing_fingerprint(settings: ExtractSettings) -> str:
    """Return a hash of the code and the settings that shape staged batches. Batches under another are not resumed."""
    code = [*sorted(Path(__file__).parent.rglob("*.py")), *map(Path, plugin_files(PLUGIN_KIND))]
    return combined([settings.model_dump_json(exclude=_SETTINGS_AFTER_PARSING), *map(file_hash, code)])


def _read_source(
    source: ResolvedSource,
    number: int,
    scratch: Path,
    parsing: str,
    writers: list[GraphWriter],
    sampling: Sampling | None,
) -> dict[str, Any]:
    """Read a source's files, append their writers to `writers`, and return the source's entry for the manifest."""
    files = []
    for planned in source.files[: sampling.files if sampling else None]:
        file, sha256 = planned.file, "" if sampling else file_hash(planned.file.path)
        folder = scratch / combined([sha256, file.name, str(number), planned.format, parsing])
        folder.mkdir(exist_ok=True)
        shared = writers[0].shared if writers else {}
        writer = GraphWriter(file.name, number, folder, file.split, planned.format, shared=shared)
        _read_file(planned, writer, sampling)
        writer.sampled |= bool(sampling and len(source.files) > sampling.files)
        _check_losses(writer, file.settings)
        writers.append(writer)
        files.append(_describe_file(writer, sha256))
    if not any(entry["kept"] for entry in files):
        raise KgmillError(f"{source.name} holds no triples.")
    return _describe_source(source.name, files, source.ignored) | {"reasons": source.reasons}


def _read_file(planned: PlannedFile, writer: GraphWriter, sampling: Sampling | None) -> None:
    """Give a file to its reader, and note whether it is cut short or was only sampled."""
    file = planned.file
    if sampling and file.path.stat().st_size > sampling.whole_bytes:
        writer.sample_lines = sampling.lines
    try:
        planned.read(file, writer)
    except TruncatedFileError as error:
        writer.truncation = str(TruncatedFileError(file.name, error.cause))
    except SampleComplete:
        writer.sampled = True
    writer.sampled |= bool(sampling and file.path in sampling.cut)
    if writer.sampled:
        writer.truncation = None
    writer.close()


def _describe_file(writer: GraphWriter, sha256: str) -> dict[str, Any]:
    identity = {"name": writer.name, "sha256": sha256, "format": writer.format, "cut": bool(writer.truncation)}
    return identity | vars(writer.counts) | ({"sampled": True} if writer.sampled else {})


def _describe_source(name: str, files: list[dict[str, Any]], ignored: list[str]) -> dict[str, Any]:
    hashes = [f"{Path(file['name']).name} {file['sha256']}" for file in files]
    sha256 = combined(hashes) if len(files) > 1 else files[0]["sha256"]
    return {"name": name, "sha256": sha256, "files": files, "ignored": ignored}


def _check_losses(writer: GraphWriter, settings: ExtractSettings) -> None:
    """Fail if a file is cut short or has too many unreadable lines, and warn of any smaller loss."""
    counts, line = writer.counts, writer.line_word
    if writer.truncation:
        if not settings.excerpt:
            raise KgmillError(f"{writer.truncation}. Nothing was written. {_EXCERPT_ADVICE}")
        warn(writer.truncation)
    if not counts.rejected and not counts.rejected_statements:
        return
    rejects = chain.from_iterable(table[:_SHOWN_REJECTS].to_pylist() for table in writer.rejected_tables())
    examples = "".join(
        f"\n  {line} {reject['line']}: {reject['reason']}: {reject['text'][:_SHOWN_CHARACTERS]!r}"
        for reject in islice(rejects, _SHOWN_REJECTS)
    )
    if counts.rejected:
        problem = f"{writer.name}: {counts.rejected:,} of {counts.lines:,} {line}s cannot be read"
    else:
        problem = f"{writer.name}: {counted(counts.rejected_statements, 'statement')} cannot be read"
    if counts.rejected <= settings.max_rejected_share * counts.lines or settings.excerpt:
        warn(f"{problem}. They are in the `rejected` table.{examples}")
        return
    if line == "row":
        advice = "Rows are counted from 1. Fill in or drop those rows."
    elif writer.format == "table" and not counts.kept:
        advice = "Give the file a header, or name its columns, as in --columns head=drug,relation=effect,tail=disease."
    else:
        advice = _EXCERPT_ADVICE
    limit = f"{settings.max_rejected_share * 100:g}%"
    raise KgmillError(f"{problem}, which is over the limit of {limit}.{examples}\nNothing was written. {advice}")


def _publish(
    writers: list[GraphWriter], sources: list[dict[str, Any]], out: Path, settings: ExtractSettings
) -> dict[str, Any]:
    """Merge the staged batches into the graph folder `out`, and return its manifest."""
    with folders.publishing(out) as draft:
        counts = write_tables(writers, draft, [source["name"] for source in sources], settings)
        files = [file for source in sources for file in source["files"]]
        for file, writer in zip(files, writers, strict=True):
            file["reading"] = reading_of(writer)
        account = {
            "sources": sources,
            "examples": examples_of(writers, draft),
            "notes": notes_on(draft, counts, settings),
        }
        is_partial = any(writer.sampled or writer.truncation for writer in writers)
        if not counts["triples"] and not counts["denied"] and not is_partial and not _is_dump(writers):
            raise NoTriplesError(describe(account))
        return folders.write_manifest(draft, {"kind": "graph", "counts": counts, **account})


def _is_dump(writers: list[GraphWriter]) -> bool:
    """Return whether the files are parts of Wikidata or Freebase, whose entities may rightly have no triples."""
    return all(writer.format.startswith(("wikidata", "freebase")) for writer in writers)
