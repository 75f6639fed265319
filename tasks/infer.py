"""Answer the queries and the cases of `params.yaml`."""

from typing import Any

from kgmill.errors import KgmillError
from kgmill.inference.records import ANSWERS_MANIFEST, MANIFEST, QUERY_RESULTS, write_idle_manifest
from kgmill.inference.settings import CauseSettings, InferSettings
from kgmill.runtime.wording import counted

from . import paths
from .stage import Stage, load

PAGE = paths.ANSWERS / "index.html"
CAUSES_PAGE = paths.ANSWERS / "causes.html"


def run() -> None:
    """Write the answers and their pages, or only a manifest if there is no network and no relation of causes."""
    settings = load(InferSettings)
    if not (settings.enabled and (settings.network or settings.causes.relation)):
        write_idle_manifest(ANSWERS_MANIFEST, paths.ANSWERS, settings.idle_reason)
        return
    manifest: dict[str, Any] = {"enabled": True, "kind": "answers", "queries": 0, "cases": 0, "notes": []}
    if settings.network:
        manifest |= _ask_network(settings.network, settings)
    if settings.causes.relation:
        manifest["causes"] = _rank_causes(settings.causes.relation, settings.causes)
    ANSWERS_MANIFEST.write(paths.ANSWERS / MANIFEST, manifest)


def _ask_network(network_file: str, settings: InferSettings) -> dict[str, Any]:
    """Answer the queries and cases of a network, and return their part of the manifest."""
    from dataclasses import asdict

    from kgmill.inference.cases import answer_cases
    from kgmill.inference.formats.read import read_network
    from kgmill.inference.knowledge.graph import KnowledgeGraph
    from kgmill.inference.knowledge.linked_graph import LinkedGraph
    from kgmill.inference.page import render_page
    from kgmill.inference.reasoner import Reasoner
    from kgmill.io.files import write_parquet, write_text
    from kgmill.runtime.progress import say

    network = read_network(network_file)
    knowledge = LinkedGraph.load(paths.LINKS, network, KnowledgeGraph.load(paths.RELEASED))
    reasoner = Reasoner(
        network,
        knowledge,
        method=settings.method,
        tolerance=settings.tolerance,
        order=settings.order,
        memory_mb=settings.memory_mb,
    )
    answers = []
    for number, question in enumerate(settings.queries, 1):
        try:
            answer = reasoner.query(
                question.query,
                question.evidence,
                likelihood=question.likelihood,
                joint=question.joint,
                likeliest=question.likeliest,
                explain=bool(question.query) and not (question.joint or question.likeliest),
            )
            answers.append(answer)
        except KgmillError as error:
            raise KgmillError(f"{paths.PARAMS}: query {number} of infer.queries: {error}") from None
    QUERY_RESULTS.write(paths.ANSWERS / "answers.json", {"answers": list(map(asdict, answers))})
    write_text(PAGE, render_page(reasoner, answers))
    notes = [note for answer in answers for note in answer.notes]
    n_cases = 0
    if settings.cases:
        cases = answer_cases(reasoner, settings.cases, settings.targets)
        write_parquet(paths.ANSWERS / "cases.parquet", cases.table)
        notes += cases.notes
        n_cases = len(cases.table)
    say("\n".join([*notes, f"Answered {counted(len(answers), 'query')} and {counted(n_cases, 'case')}. See {PAGE}"]))
    return {"queries": len(answers), "cases": n_cases, "notes": notes}


def _rank_causes(relation: str, settings: CauseSettings) -> dict[str, Any]:
    """Rank the causes of the queries and cases, and return their part of the manifest."""
    from dataclasses import asdict

    from kgmill.inference.causes.cases import rank_cases
    from kgmill.inference.causes.ranker import CauseRanker
    from kgmill.inference.causes.report import render_page
    from kgmill.io.files import write_parquet, write_text
    from kgmill.runtime.progress import say

    try:
        ranker = CauseRanker(paths.RELEASED, relation, settings)
    except KgmillError as error:
        raise KgmillError(f"{paths.PARAMS}: infer.causes: {error}") from None
    rankings = []
    for number, query in enumerate(settings.queries, 1):
        try:
            rankings.append(ranker.rank(query.present, query.absent, top=settings.top))
        except KgmillError as error:
            raise KgmillError(f"{paths.PARAMS}: query {number} of infer.causes.queries: {error}") from None
    QUERY_RESULTS.write(paths.ANSWERS / "causes.json", {"answers": list(map(asdict, rankings))})
    write_text(CAUSES_PAGE, render_page(ranker, rankings))
    notes, n_cases = list(ranker.notes), 0
    if settings.cases:
        cases = rank_cases(ranker, settings.cases, top=settings.top, explain=True)
        write_parquet(paths.ANSWERS / "causes.parquet", cases.table)
        notes, n_cases = notes + cases.notes, cases.n_cases
    asked = f"{counted(len(rankings), 'query')} and {counted(n_cases, 'case')}"
    say("\n".join([*notes, f"Ranked the causes of {asked}. See {CAUSES_PAGE}"]))
    return {"queries": len(rankings), "cases": n_cases, "notes": notes}


def _input_files() -> list[str]:
    settings = load(InferSettings)
    return settings.input_files(settings.cases) + (settings.causes.input_files() if settings.enabled else [])


STAGE = Stage(
    "infer",
    run,
    deps=(paths.RELEASED, paths.LINKS),
    params=(InferSettings,),
    outs=(paths.ANSWERS,),
    external=_input_files,
)
