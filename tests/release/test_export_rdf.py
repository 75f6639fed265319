"""The RDF exports, and the patch in SPARQL Update, which is applied to a real Oxigraph store."""

import gzip

import pyoxigraph as ox
import pytest
import rdflib
from rdflib.compare import isomorphic

from kgmill.extraction.extract import extract
from kgmill.graph.tables import read_table
from kgmill.release.export import export, own_format
from kgmill.release.exporters.rdf import SYNTAXES
from kgmill.release.repairs import Repairs
from tests.rdf_graphs import EX, GRAPHS, PREFIXES, SCHEMA, STAR, THINGS, canonical, quads
from tests.releasing import release_of

SOURCE = PREFIXES + THINGS + SCHEMA + STAR + GRAPHS
MEMBER = "http://www.w3.org/2000/01/rdf-schema#member"


def graph_of(folder, text, name="source"):
    (folder / name).write_text(text)
    extract([folder / name], folder / "graph")
    return folder / "graph"


def exported(release, folder, form):
    export(release, form, folder / form)
    return quads((folder / form).read_bytes(), SYNTAXES[form])


def stored(statements, patch=None):
    """Return what a store holds after the patch. A store writes each number in its shortest form."""
    store = ox.Store()
    store.extend(statements)
    if patch:
        store.update(patch)
    return list(store)


def check_patch(release, folder, source, expected):
    export(release, None, folder / "patch.ru", changes=True)
    patch = (folder / "patch.ru").read_text()
    once = stored(source, patch)
    assert canonical(once) == canonical(stored(expected))
    assert canonical(stored(once, patch)) == canonical(once)
    return patch


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return graph_of(tmp_path_factory.mktemp("rdf"), SOURCE)


def test_a_dataset_comes_back_whole_in_its_own_format(graph, tmp_path):
    release = release_of(graph, tmp_path)
    assert own_format(release) == "trig"
    for form in ("trig", "nquads"):
        assert canonical(exported(release, tmp_path, form)) == canonical(quads(SOURCE))


def test_rdflib_finds_each_syntax_isomorphic_to_the_source(tmp_path):
    text = PREFIXES + THINGS.replace("en-GB", "en") + SCHEMA  # In rdflib, unlike RDF, a tag's case matters.
    release, source = release_of(graph_of(tmp_path, text), tmp_path), rdflib.Graph().parse(data=text, format="turtle")
    for form, name in {"ntriples": "nt", "turtle": "turtle", "rdfxml": "xml", "jsonld": "json-ld"}.items():
        export(release, form, tmp_path / form)
        assert isomorphic(rdflib.Graph().parse(data=(tmp_path / form).read_bytes(), format=name), source), form


def test_the_export_and_the_patch_make_the_same_changes_as_a_person_would(graph, tmp_path):
    def path(first, second, inverse=""):
        return f"{inverse}<{EX}{first}>/<{second if ':' in second else EX + second}>"

    def triple(*names):
        return tuple(name if ":" in name else EX + name for name in names)

    ids = {entity["label"]: entity["id"] for entity in read_table(graph / "entities").to_pylist()}
    withheld = [
        triple("lyon", "on", "rhone"),
        triple("arles", "on", "rhone"),
        triple("arles", "near", "nimes"),
        triple("lyon", "cites", "doi:10.1000/182"),
        triple("City", "part", "Street"),
        triple("ann", path("worked", "as"), "miller"),
        triple("fr", path("of", "of", "^"), "ch"),
        triple("rhone", path("passes", MEMBER), "geneva"),
        triple("rhone", path("passes", MEMBER), "lyon"),
        triple(ids["Bob"], "knows", ids["Cy"]),
    ]
    additions = [
        triple("nimes", "on", "vistre"),
        triple("Town", "part", "Street"),
        triple("de", path("member", "union", "^"), "eu"),
        triple("de", path("of", "of", "^"), "fr"),
        triple("fr", path("of", "of", "^"), "de"),
        triple(ids["Cy"], "knows", "ann"),
    ]
    reason = "a rule\n} ; DROP ALL \\u000a"
    release = release_of(graph, tmp_path, [(*each, "predicted", 0.97, reason) for each in additions], withheld)
    expected = SOURCE
    for old, new in {
        ":on :rhone ; :cites <doi:10.1000/182> ;": "",
        "[ a rdf:Statement ; rdf:subject :lyon ; rdf:predicate :on ; rdf:object :rhone ; :source :atlas ] .": "",
        ":arles :on :rhone {| :certainty 0.9 |} .": ":nimes :on :vistre .",
        ":arles :near :nimes } :arles :near :nimes .": "}",
        ":Place, _:some ;": ":Place . :Town rdfs:subClassOf _:some . :City",
        SCHEMA[SCHEMA.index("[ a owl:Axiom") :]: "",
        ":as :miller ;": "",
        ":of :fr, :ch ; :km 573 ] .": ":of :fr, :de ] . [ a :Membership ; :member :de ; :union :eu ] .",
        ":geneva :lyon :arles": ":arles",
        '; :knows [ foaf:name "Cy" ]': '. [ foaf:name "Cy" ] :knows :ann',
    }.items():
        assert expected.count(old) == 1
        expected = expected.replace(old, new)
    assert canonical(exported(release, tmp_path, "nquads")) == canonical(quads(expected))
    assert "# predicted, score 0.970: a rule" in check_patch(release, tmp_path, quads(SOURCE), quads(expected))


def test_a_patch_leaves_a_similar_node_alone(tmp_path):
    kept = f'{PREFIXES} [ :member :fr ; :union :eu ; foaf:name "Treaty" ] .'
    source = kept + 2 * " [ :member :fr ; :union :eu ] ."
    withheld = [(f"{EX}fr", f"^<{EX}member>/<{EX}union>", f"{EX}eu")]
    check_patch(release_of(graph_of(tmp_path, source), tmp_path, [], withheld), tmp_path, quads(source), quads(kept))


def test_wikidata_keeps_its_prefixes_and_literals_beside_a_foreign_triple(tmp_path):
    item, direct = "http://www.wikidata.org/entity/", "http://www.wikidata.org/prop/direct/"
    text = (
        f"<{item}Q1> <{direct}P31> <{item}Q5> .\n"
        f'<{item}Q1> <{direct}P569> "1952-03-11T00:00:00Z"^^<http://www.w3.org/2001/XMLSchema#dateTime> .\n'
        f"<{item}Q1> <{EX}cites> <doi:10.1000/182> .\n"
    )
    release = release_of(graph_of(tmp_path, text), tmp_path)
    assert canonical(exported(release, tmp_path, "ntriples")) == canonical(quads(text))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "syntax"),
    [
        ("mondial/mondial-europe.n3.gz", ox.RdfFormat.N3),
        ("mondial/mondial-meta.n3", ox.RdfFormat.N3),
        ("mondial/mondial-meta.rdf.gz", ox.RdfFormat.RDF_XML),
        ("obo/goslim_generic.owl.gz", ox.RdfFormat.RDF_XML),
    ],
)
def test_a_published_file_comes_back_and_its_patch_gives_its_release(name, syntax, real_data, tmp_path):
    path = real_data(f"published/{name}")
    source = quads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes(), syntax)
    extract([path], tmp_path / "graph")
    release = release_of(tmp_path / "graph", tmp_path)
    assert canonical(exported(release, tmp_path, own_format(release))) == canonical(source)

    rows = read_table(tmp_path / "graph" / "triples", ["head", "relation", "tail"]).to_pylist()
    triples = [tuple(row.values()) for row in rows]
    withheld = triples[:: max(4, len(triples) // 100)]
    additions = [(head, relation, f"{EX}new", "verified") for head, relation, _ in withheld]
    folder = tmp_path / "changed"
    changed = release_of(tmp_path / "graph", folder, list(dict.fromkeys(additions)), withheld)
    check_patch(changed, folder, source, exported(changed, folder, "ntriples"))
    extract([folder / "ntriples"], folder / "graph")
    again = {tuple(row.values()) for row in read_table(folder / "graph" / "triples", list(rows[0])).to_pylist()}
    assert again >= {addition[:3] for addition in additions}
    # A border that is withheld in one direction is gone in both.
    assert set(withheld) <= set(triples) - again <= {*withheld, *(triple[::-1] for triple in withheld)}


def test_a_merge_renames_the_duplicate_everywhere_and_a_value_is_corrected(tmp_path):
    def turtle(city, size, more):
        return f"""@prefix : <{EX}> .
            :koln :size 10; :in :germany . :bonn :size {size}; :near {city} .
            {city} a :City; :river "Rhine"@en; :twin [ :with :liverpool; :since 1952 ] .
            :paris :twin [ :with :rome; :since 1956 ] . {more}"""

    source = turtle(":cologne", 3000, ":cologne :size 11; :in :germany; :near :koln .")
    wrong = (f"{EX}bonn", f"{EX}size", "3000")
    repairs = Repairs({f"{EX}cologne": f"{EX}koln"}, {wrong: "3"})
    release = release_of(graph_of(tmp_path, source), tmp_path, withheld=[wrong], repairs=repairs)
    expected = quads(turtle(":koln", 3, ""))
    assert canonical(exported(release, tmp_path, "turtle")) == canonical(expected)
    check_patch(release, tmp_path, quads(source), expected)
