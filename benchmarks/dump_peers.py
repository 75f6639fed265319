"""Other parsers, filling kgmill's tables: `python benchmarks/dump_peers.py PEER FILE OUT`.

Each is the loop that a careful user would write, with kgmill's decompressors and no garbage collection. The rows then
go through kgmill's own sort, so the tables can be compared byte for byte, and the peers lose nothing by a slower
writer. They account for no lines.
"""

import gc
import io
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, TypedDict

import indexed_bzip2
import msgspec
from isal import igzip

from kgmill.extraction.merge import write_tables
from kgmill.extraction.rdf_profiles import FREEBASE, WIKIDATA, Role, choose_profile
from kgmill.extraction.settings import ExtractSettings
from kgmill.extraction.staging import TextKind
from kgmill.extraction.writer import GraphWriter
from kgmill.io.streams import CHUNK_BYTES, sample
from kgmill.runtime.startup import arrow_without_pandas

LANGUAGES = ("en", "mul")
TEXT = ("id", "kind", "language", "value")
COLUMNS = {
    "edges": ("head", "relation", "tail", "statement"),
    "literals": ("entity", "attribute", "value", "datatype", "precision", "unit"),
    "entity_texts": TEXT,
    "relation_texts": TEXT,
    "hints": ("subject", "hint", "value"),
}
CALENDARS = {"Q1985727": "gregorian", "Q1985786": "julian"}
DATATYPES = {"dateTime": "time", "date": "time", "gYear": "time", "gYearMonth": "time", "decimal": "quantity"}


def decompressed(path):
    file = indexed_bzip2.open(str(path), parallelization=1) if path.suffix == ".bz2" else igzip.open(path)
    return io.BufferedReader(file, CHUNK_BYTES)


def qwikidata_entities(path):
    from qwikidata.json_dump import WikidataJsonDump

    class Dump(WikidataJsonDump):
        def _open_dump_file(self):
            return decompressed(path)

    return Dump(str(path))


def decoded_lines(path, decode):
    with decompressed(path) as file:
        yield from (decode(line.rstrip(b",\n")) for line in file if len(line) > 2)


def orjson_entities(path):
    import orjson

    return decoded_lines(path, orjson.loads)


def msgspec_entities(path):
    """Decode only the fields that the tables need, as kgmill itself does."""

    def record(**fields):
        return TypedDict("Record", fields, total=False)

    empty = tuple[()]  # PHP writes an empty map as [].
    terms = record(**dict.fromkeys(LANGUAGES, Any)) | empty
    statement = record(id=str, rank=str, mainsnak=record(snaktype=str, datatype=str, datavalue=Any))
    claims, sitelinks = dict[str, list[statement]] | empty, dict[str, msgspec.Raw] | empty
    entity = record(id=str, labels=terms, descriptions=terms, aliases=terms, claims=claims, sitelinks=sitelinks)
    return decoded_lines(path, msgspec.json.Decoder(entity).decode)


def add_entity(rows, entity):
    subject = entity["id"]
    if subject[0] not in "QP":
        return
    texts = rows["entity_texts" if subject[0] == "Q" else "relation_texts"]
    for language in LANGUAGES:
        if label := (entity.get("labels") or {}).get(language):
            texts.append((subject, TextKind.LABEL, language, label["value"]))
        for alias in (entity.get("aliases") or {}).get(language, ()):
            texts.append((subject, TextKind.ALIASES, language, alias["value"]))
    if description := (entity.get("descriptions") or {}).get("en"):
        texts.append((subject, TextKind.DESCRIPTION, "en", description["value"]))
    if entity.get("sitelinks"):
        texts.append((subject, TextKind.SITELINKS, None, " ".join(sorted(entity["sitelinks"]))))
    for relation, statements in (entity.get("claims") or {}).items() if subject[0] == "Q" else ():
        best = [each for each in statements if each["rank"] == "preferred"]
        for statement in best or [each for each in statements if each["rank"] == "normal"]:
            snak = statement["mainsnak"]
            if snak["snaktype"] != "value":
                continue
            kind, value = snak["datavalue"]["type"], snak["datavalue"]["value"]
            if kind == "wikibase-entityid" and value["entity-type"] == "item":
                rows["edges"].append((subject, relation, f"Q{value['numeric-id']}", statement["id"]))
            elif kind == "string":
                rows["literals"].append((subject, relation, value, snak.get("datatype", kind), None, None))
            elif kind != "monolingualtext" or value["language"] in LANGUAGES:
                rows["literals"].append((subject, relation, *literal(kind, value)))


def literal(kind, value):
    if kind == "time":
        year, month, day = value["time"][1:].partition("T")[0].split("-")
        parts = [f"{int(year):04}", month, day][: max(1, value["precision"] - 8)]
        text = value["time"][0].strip("+") + "-".join(parts).partition("-00")[0]
        return text, kind, value["precision"], CALENDARS[value["calendarmodel"].rpartition("/")[2]]
    if kind == "quantity":
        unit = None if value["unit"] == "1" else value["unit"].rpartition("/")[2]
        return value["amount"].lstrip("+"), kind, None, unit
    if kind == "monolingualtext":
        return value["text"], kind, None, value["language"]
    if kind == "globecoordinate":
        globe = value["globe"].rpartition("/")[2] if value.get("globe") else None
        return f"{float(value['latitude'])},{float(value['longitude'])}", "globe-coordinate", None, globe
    return value.get("id") or f"P{value['numeric-id']}", "entity", None, None


def pyoxigraph_triples(path):
    import pyoxigraph

    with decompressed(path) as file:
        yield from pyoxigraph.parse(file, pyoxigraph.RdfFormat.N_TRIPLES, lenient=True)


def triple_adder(path):
    from pyoxigraph import Literal, NamedNode

    profile, roles = choose_profile(sample(path), housekeeping=False), {}
    namespace = {"freebase": FREEBASE, "wikidata-truthy": WIKIDATA}[profile.name]
    entities = tuple(namespace + start.decode() for start in profile.entities)
    cut, dropped, fact, hint = len(namespace), (Role.REPEAT, Role.HOUSEKEEPING), Role.FACT, Role.HINT

    def add(rows, triple):
        predicate = triple.predicate.value
        role, name = roles.get(predicate) or roles.setdefault(predicate, profile.role(predicate))
        if role in dropped:
            return
        subject, thing = triple.subject.value, triple.object
        language = thing.language if type(thing) is Literal else None
        if language and language not in LANGUAGES:
            return
        value = thing.value
        own = type(thing) is NamedNode and value.startswith(namespace)
        short = value[cut:] if own else value
        if role is hint:
            rows["hints"].append((subject[cut:], name, short))
        elif role is not fact:
            table = "entity_texts" if subject.startswith(entities) else "relation_texts"
            rows[table].append((subject[cut:], TextKind[role.name], language, short))
        elif not subject.startswith(entities):
            return
        elif own and value.startswith(entities):
            rows["edges"].append((subject[cut:], name, short, None))
        elif type(thing) is NamedNode:
            rows["literals"].append((subject[cut:], name, short, "entity" if own else "url", None, None))
        elif type(thing) is Literal:
            tag = "monolingualtext" if language else re.split("[#/]", thing.datatype.value)[-1]
            datatype = "globe-coordinate" if tag == "wktLiteral" else DATATYPES.get(tag, tag)
            rows["literals"].append((subject[cut:], name, value, datatype, None, language))

    return add


def main(peer, path, out):
    read = {
        "qwikidata": qwikidata_entities,
        "orjson": orjson_entities,
        "msgspec": msgspec_entities,
        "pyoxigraph": pyoxigraph_triples,
    }[peer]
    add, every = (triple_adder(path), 500_000) if peer == "pyoxigraph" else (add_entity, 2_000)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        writer, rows = GraphWriter(str(path), 0, Path(scratch)), defaultdict(list)

        def flush():
            batch = writer.new_batch()
            for table, found in rows.items():
                batch.write(table, dict(zip(COLUMNS[table], zip(*found, strict=True), strict=False)) or {"": []})
            writer.add_batch(batch)
            rows.clear()

        for count, record in enumerate(read(path), 1):
            add(rows, record)
            if count % every == 0:
                flush()
        flush()
        write_tables([writer], out, [str(path)], ExtractSettings())


if __name__ == "__main__":
    gc.disable()
    arrow_without_pandas()
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
