"""What keeps a large graph within bounds. Here the bounds are lowered, so that a small graph meets them."""

import networkx as nx
import pyarrow.parquet as pq
import pytest
from graphs import random_triples, triples_of, write_graph
from towns import FUSION, MODELS, build, known_and_missing, planted, rerun, run, texts

from kgmill.completion import forecast, search, suspects
from kgmill.completion.files import OUT_OF_FOLD
from kgmill.completion.suspects import surprise
from kgmill.errors import KgmillError
from kgmill.extraction.k_core import largest_core
from kgmill.graph import budgets
from kgmill.models.embedding import trainer
from kgmill.models.rules import reasons
from kgmill.tasks import paths


def test_rows_that_are_dropped_on_the_way_change_no_result(towns, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MOST_FINDS_PER_QUERY", 1)
    monkeypatch.setattr(search, "FEWEST_QUERIES", 500)
    monkeypatch.setattr(surprise, "EXAMPLES_FITTED", 1000)
    whole = rerun(towns, tmp_path / "whole", "discover", "doubt", complete={"effort": 0.1})
    monkeypatch.setattr(search, "ROWS_AT_ONCE", 10)
    monkeypatch.setattr(suspects, "ROWS_AT_ONCE", 100)
    monkeypatch.setattr(suspects, "EXAMPLES_FITTED", 1000)
    bounded = rerun(towns, tmp_path / "bounded", "discover", "doubt", complete={"effort": 0.1})

    n_rows = [pq.read_metadata(root / paths.DISCOVERY / OUT_OF_FOLD).num_rows for root in (bounded, whole)]
    assert n_rows[0] < 0.8 * n_rows[1]
    for file, figure in ((paths.DISCOVERY / "candidates.parquet", "score"), (paths.DOUBTS, "suspicion")):
        columns = ["head", "relation", "tail", figure, "reason"]
        assert pq.read_table(bounded / file, columns=columns).equals(pq.read_table(whole / file, columns=columns))


def test_a_graph_beyond_the_budgets_still_gets_true_candidates(tmp_path, monkeypatch):
    for module in (budgets, trainer):
        monkeypatch.setattr(module, "MANY_ENTITIES", 100)
    for module in (budgets, reasons):
        monkeypatch.setattr(module, "MANY_TRIPLES", 500)
    monkeypatch.setattr(reasons, "STARTS_IN_A_LARGE_GRAPH", 100)
    known, missing = known_and_missing()
    root = build(tmp_path, known + planted(), texts(), MODELS + FUSION, embed={"dimension": 32, "negatives": 100})
    best = pq.read_table(root / paths.CANDIDATES).to_pylist()[:50]
    assert sum((row["head"], row["relation"], row["tail"]) in missing for row in best) >= 45
    assert any(" in a sample" in row["reason"] for row in best)


@pytest.mark.parametrize("most", [0, 150, 300, 380, 10_000])
def test_the_largest_core_that_fits_is_that_of_networkx(tmp_path, most):
    triples = random_triples(400, entities=150)
    write_graph(tmp_path, triples)
    links = nx.Graph((head, tail) for head, _, tail in triples if head != tail)
    cores = ((k, nx.k_core(links, k)) for k in range(1, 20))
    sizes = [(k, sum(head in core and tail in core for head, _, tail in triples), len(core)) for k, core in cores]
    expected = next((each for each in sizes if 0 < each[1] <= most), None)
    assert largest_core(tmp_path, lambda n_triples, _n_entities: n_triples <= most) == expected


def test_a_graph_that_will_not_fit_is_refused_with_a_core_that_does(tmp_path, monkeypatch):
    monkeypatch.setattr(forecast, "GB_PER_MILLION_TRIPLES", 1000)
    source, stages = tmp_path / "graph.tsv", ("extract", "subset", "snapshot")
    settings = {"extract": {"sources": [str(source)]}, "snapshot": {"memory_gb": forecast.LEAST_GB + 3}}
    source.write_text("".join("\t".join(triple) + "\n" for triple in known_and_missing()[0]))
    before = (run(tmp_path, *stages, **settings) / paths.SNAPSHOT_MANIFEST).read_bytes()

    with source.open("a") as lines:
        lines.writelines(f"leaf{number}\tknows\tp0\n" for number in range(2000))
    with pytest.raises(KgmillError, match=r"needs about \d.\d GB.*subset.k_core: 2, it would keep 2,\d+ triples"):
        run(tmp_path, *stages, **settings)
    assert (tmp_path / paths.SNAPSHOT_MANIFEST).read_bytes() == before
    run(tmp_path, *stages, subset={"k_core": 2}, **settings)
    assert len(triples_of(tmp_path / paths.SNAPSHOT_GRAPH / "triples")) == len(known_and_missing()[0])
