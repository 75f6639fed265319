"""The speed of the constraints, on a made-up graph of people, firms, cities and countries with planted errors.

python benchmarks/constraints.py peer --triples 1000000     domain, range and one value, beside pySHACL
python benchmarks/constraints.py scale --triples 10000000   the whole stage, then the gate on a faulty night
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pyarrow.parquet as pq
from common import print_table

from kgmill.graph.tables import SCHEMAS, TRIPLE, read_table
from kgmill.io.sql import database
from kgmill.logic.constraints.checking import check_graph, traits_of
from kgmill.logic.constraints.gate import STORED, new_breaches
from kgmill.logic.constraints.results import Checked
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.logic.settings import LogicSettings

IRI = "https://example.org/"
SHARES = {"Person": 1, "Firm": 0.1, "City": 0.02, "Country": 0.0002}
"""The number of entities of each class, for each person."""
RELATIONS = {
    # The head's class, the tail's, the tails of each head, and the number of the `j`th tail of the head `i`.
    "bornIn": ("Person", "City", 1, "hash(i, 1) % {City}"),
    "citizenOf": ("Person", "Country", 1, "hash(i, 1) % {City} % {Country}"),
    "livesIn": ("Person", "City", 1, "hash(i, 2) % {Firm} % {City}"),
    "worksFor": ("Person", "Firm", 1, "hash(i, 2) % {Firm}"),
    "reportsTo": ("Person", "Person", 1, "i // 8"),
    "knows": ("Person", "Person", 3, "hash(i, j, 3) % {Person}"),
    "visited": ("Person", "City", 2, "hash(i, j, 4) % {City}"),
    "basedIn": ("Firm", "City", 1, "i % {City}"),
    "locatedIn": ("City", "Country", 1, "i % {Country}"),
}
ONE_WRONG_IN = 1000
DECLARED = [
    {"kind": kind, "relation": IRI + name, **({"classes": [IRI + end]} if end else {})}
    for name, (head, tail, many, _) in RELATIONS.items()
    for kind, end in [("domain", head), ("range", tail), ("one_value", None)][: 3 if many == 1 else 2]
]


def write_graph(folder, triples, faulty=False):
    """Each relation has extra triples with a random head or tail. A faulty graph has more in one relation."""
    sizes = {name: max(5, int(share * triples / 10.12)) for name, share in SHARES.items()}
    parts = []
    for name, (head, tail, many, number) in RELATIONS.items():
        rows = f"from range({sizes[head]}) heads(i), range({many}) tails(j)"
        right = f"'{head}/' || i", f"'{tail}/' || {number.format(**sizes)}"
        stray = f"if(i % 2 = 0, 'Firm/' || hash(i) % {sizes['Firm']}, 'City/' || hash(i) % {sizes['City']})"
        one_in = 50 if faulty and name == "bornIn" else ONE_WRONG_IN
        parts += [
            f"select {right[0]} as h, '{name}' as r, {right[1]} as t {rows}",
            f"select {right[0]}, '{name}', {stray} {rows} where hash(i, '{name}') % {one_in} = 0",
            f"select {stray}, '{name}', {right[1]} {rows} where hash('{name}', i, i) % {ONE_WRONG_IN} = 0",
        ]
    entities = " union all ".join(f"select '{name}' as class, i from range({n}) each(i)" for name, n in sizes.items())
    queries = {
        "triples": f"""select distinct '{IRI}' || h as head, '{IRI}' || r as relation, '{IRI}' || t as tail
                       from ({" union all ".join(parts)})""",
        "entities": f"""select '{IRI}' || class || '/' || i as id, class || ' ' || i as label,
                        ['{IRI}' || class] as types from ({entities})""",
        "relations": f"select '{IRI}' || unnest({list(RELATIONS)}) as id",
        "attributes": f"""select '{IRI}Person/' || i as entity, name as attribute, 'time' as datatype,
                          (date '1800-01-01' + (days + hash(i) % 30000)::int)::varchar as value
                          from range({sizes["Person"]}) people(i),
                               (values ('born', 0), ('died', 25000)) v(name, days)""",
    }
    with database("2GB") as db:
        for table, query in queries.items():
            (folder / table).mkdir(parents=True)
            db.register("empty", SCHEMAS[table].empty_table())
            ordered = db.sql(f"from (from empty union all by name ({query})) order by 1, 2, 3")
            ordered.write_parquet(str(folder / table / "0.parquet"), compression="zstd")


def measured(work, *arguments):
    """Run some work in a new process, and return its result, its seconds of clock and of CPU, and its peak GB."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_measure, work, arguments).result()


def _measure(work, arguments):
    clock, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return result, round(time.perf_counter() - clock, 2), round(time.process_time() - cpu, 2), round(peak, 2)


def ours(graph):
    """The findings as SHACL gives them: one for each wrong tail, and for each head that is wrong or has too many."""
    settings = ConstraintSettings(declared=DECLARED, learn=False, require_types=True)
    rows = check_graph(graph, settings, traits={}).breaches.select([*TRIPLE, "kind"]).to_pylist()
    return {(r["kind"], r["head"], r["relation"], r["tail"] if r["kind"] == "range" else None) for r in rows}


def theirs(graph):
    """pySHACL's findings, and its seconds of clock and of CPU once the graph is in memory."""
    import pyshacl
    import rdflib
    from rdflib.namespace import RDF, SH

    data, shapes = rdflib.Graph(), rdflib.Graph()
    for triple in zip(*read_table(graph / "triples", TRIPLE).to_pydict().values(), strict=True):
        data.add(tuple(map(rdflib.URIRef, triple)))
    for row in read_table(graph / "entities", ["id", "types"]).to_pylist():
        data.add((rdflib.URIRef(row["id"]), RDF.type, rdflib.URIRef(row["types"][0])))
    text = f"@prefix sh: <{SH}> . @prefix : <{IRI}> ."
    for name, (head, tail, many, _) in RELATIONS.items():
        most = "; sh:maxCount 1" if many == 1 else ""
        text += f""":{name} a sh:NodeShape; sh:targetSubjectsOf :{name}; sh:class :{head};
                    sh:property [ sh:path :{name}; sh:class :{tail} {most} ] ."""
    shapes.parse(data=text, format="turtle")
    clock, cpu = time.perf_counter(), time.process_time()
    report = pyshacl.validate(data, shacl_graph=shapes, inference="none", inplace=True)[1]
    seconds = round(time.perf_counter() - clock, 2), round(time.process_time() - cpu, 2)
    findings = set()
    for result in report.objects(None, SH.result):
        focus, path, value = (report.value(result, key) for key in (SH.focusNode, SH.resultPath, SH.value))
        if path is None:
            findings.add(("domain", str(focus), str(report.value(result, SH.sourceShape)), None))
        else:
            findings.add(("range" if value else "one_value", str(focus), str(path), value and str(value)))
    return findings, seconds


def peer(folder, triples):
    """kgmill's time includes reading the graph and wording the breaches. pySHACL's includes no reading."""
    measured(write_graph, folder, triples)
    mine, *our_cost = measured(ours, folder)
    (found, their_cost), _, _, their_peak = measured(theirs, folder)
    if mine != found:
        raise SystemExit(f"The findings differ: {sorted(mine ^ found)[:5]}")
    ratios = [f"{slow / quick:.0f}×" for slow, quick in zip(their_cost, our_cost, strict=False)]
    rows = [
        ["kgmill", len(mine), *our_cost],
        ["pySHACL", len(found), *their_cost, their_peak],
        ["ratio", "", *ratios, ""],
    ]
    print_table([f"{count(folder):,} triples", "Findings", "Seconds", "CPU seconds", "GB"], rows)


def stage(graph, traits):
    checked = check_graph(graph, ConstraintSettings(declared=DECLARED), traits)
    checked.write(*(graph / name for name in STORED))
    return f"{len(checked.constraints)} constraints, {len(checked.breaches):,} breaches"


def gate(graph, last_pass):
    today = Checked.read(*(graph / name for name in STORED))
    return f"{len(new_breaches(graph, last_pass, ConstraintSettings(declared=DECLARED), today)):,} new breaches"


def scale(folder, triples):
    """The relations' traits come from the stage `logic`, so they are found beforehand."""
    before, today = folder / "before", folder / "today"
    measured(write_graph, before, triples)
    measured(write_graph, today, triples, True)
    traits = measured(traits_of, before, LogicSettings())[0]

    def rows():
        yield "the stage", *measured(stage, before, traits)
        yield "the gate, with no new breach", *measured(gate, before, before)
        yield "the stage, on a faulty night", *measured(stage, today, traits)
        yield "the gate, on that night", *measured(gate, today, before)

    print_table([f"{count(before):,} triples", "Result", "Seconds", "CPU seconds", "GB"], rows())


def count(graph):
    return pq.read_metadata(graph / "triples" / "0.parquet").num_rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["peer", "scale"])
    parser.add_argument("--triples", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"peer": peer, "scale": scale}[arguments.what](Path(scratch), arguments.triples)
