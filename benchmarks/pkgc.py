"""PKGC on a graph's real gaps, or on its classification sets.

python benchmarks/pkgc.py real wiki27k [default steps=120 ...]   how well it orders the judged candidates
python benchmarks/pkgc.py train wiki27k [default support=none ...]   accuracy on a sample of each set
python benchmarks/pkgc.py rerank wiki27k   the last trained model reranks the embedding's top 30
python benchmarks/pkgc.py speed wiki27k    the last built model's scoring, against the quickest transformers loop
"""

import sys
from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa
import torch
from common import print_table
from model_stages import Graph, variants
from pools import verdicts
from races import cpu_timed, ratio, take_turns, use_one_core
from scipy.stats import mannwhitneyu

from kgmill.graph.queries import KnownAnswers, sample
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.models.evaluation import best_threshold, classification_figures, rank, summarise
from kgmill.models.hardware import fast_dtype
from kgmill.models.loading import load_scorer
from kgmill.models.pkgc.model import ENCODER, load_network
from kgmill.models.scoring import Reranker, batches
from kgmill.models.text.pretrained import entailment_labels, pad
from kgmill.tasks import paths

TIMED_TRIPLES = 1024
PEER_BATCH_SIZES = (16, 32, 64)


def classify(scorer, sets: pa.Table, vocabulary) -> dict[str, dict[str, float]]:
    """Return accuracy and F1 on each test part. A triple with an unknown id is called false.

    Each threshold is fitted on a closed-world validation part, since open-world ones may hold test triples.
    """
    parts, correct, triples = sets["part"].to_numpy(), sets["correct"].to_numpy(), vocabulary.encode(sets)
    scorable = (triples >= 0).all(axis=1) & (parts != "open_valid")
    scores = np.full(len(sets), -np.inf, np.float32)
    scores[scorable] = scorer.score(triples[scorable])
    figures = {}
    for test, valid in (("test", "valid"), ("open_test", "valid"), ("hard_test", "hard_valid")):
        tested, fitted = parts == test, (parts == valid) & scorable
        if tested.any() and fitted.any():
            threshold = best_threshold(scores[fitted], correct[fitted])
            figures[test] = classification_figures(scores[tested] > threshold, correct[tested])
    return figures


def draw_negatives(graph: Graph) -> None:
    for stage, output in (("embed", paths.EMBED), ("negatives", paths.NEGATIVES / "pairs")):
        if not (graph.root / output).exists():
            graph.run(stage)


def train(graph: Graph, *arguments: str) -> None:
    """The default is measured on the whole test sets, and other settings on 2,000 triples of each."""
    draw_negatives(graph)
    sets = pa.concat_tables(read_table(graph.root / path) for path in (paths.CLASSIFICATION, paths.HARD_SETS))
    parts = sets["part"].to_numpy()

    def row(argument: str, settings: dict) -> list[str]:
        seconds, _ = graph.run("pkgc", **settings)
        most = {part: len(sets) if part == "test" and not settings else 2000 for part in np.unique(parts)}
        chosen = np.concatenate([sample(np.flatnonzero(parts == part), count) for part, count in most.items()])
        figures = classify(load_scorer(graph.root / paths.PKGC), sets.take(chosen), graph.vocabulary)
        cells = {part: "{accuracy:.3f} / {f1:.3f}".format(**each) for part, each in figures.items()}
        return [argument, *(cells.get(part, "") for part in ("test", "open_test", "hard_test")), f"{seconds:.0f}"]

    arguments = arguments or ("default",)
    header = ["Settings", "Closed world, accuracy / F1", "Open world", "Hard negatives", "CPU seconds"]
    print_table(header, map(row, arguments, variants(list(arguments))))


def real(graph: Graph, *arguments: str) -> None:
    """Only the tuning half is measured, since the defaults were chosen on it. Unsure counts as wrong."""
    draw_negatives(graph)
    judged = verdicts(f"{graph.name}-candidates", "tuning")
    triples = graph.vocabulary.encode(pa.table(list(zip(*judged, strict=True)), names=TRIPLE))
    is_true = np.array([verdict == "true" for verdict in judged.values()])

    def row(argument: str, settings: dict) -> list[str]:
        seconds, _ = graph.run("pkgc", **settings)
        scores = load_scorer(graph.root / paths.PKGC).score(triples)
        auc = mannwhitneyu(scores[is_true], scores[~is_true]).statistic / is_true.sum() / (~is_true).sum()
        lengths = np.arange(1, len(scores) + 1)
        prefix = lengths[np.cumsum(is_true[np.argsort(-scores)]) >= 0.9 * lengths].max(initial=0)
        return [argument, f"{auc:.3f}", f"{prefix} of {len(scores)}", f"{seconds:.0f}"]

    arguments = arguments or ("default",)
    header = ["Settings", "AUC", "Longest prefix at 90%", "CPU seconds to build"]
    print_table(header, map(row, arguments, variants(list(arguments))))


def rerank(graph: Graph, count: str = "300") -> None:
    embedding, pkgc = (load_scorer(graph.root / folder) for folder in (paths.EMBED, paths.PKGC))
    before_test = KnownAnswers(np.concatenate([graph.train, graph.valid]), *graph.sizes)
    filters = KnownAnswers(graph.everything, *graph.sizes), before_test
    scorers = {"embedding": embedding, "reranked by PKGC": Reranker(embedding, pkgc.score_shortlists, 30, before_test)}

    def row(name: str) -> list[str]:
        standard, harsher = map(summarise, rank(scorers[name], sample(graph.test, int(count)), *filters))
        return [name, *(f"{figure:.3f}" for figure in (standard["mrr"], standard["hits_at_10"], harsher["mrr"]))]

    print_table([f"{count} test triples", "MRR", "Hits@10", "MRR by the harsher rank"], map(row, scorers))


def speed(graph: Graph) -> None:
    """Both read the same tokens with the same layers and precision. Only kgmill's time includes making the prompts."""
    from transformers import AutoModel, AutoModelForSequenceClassification

    use_one_core()
    torch.set_num_threads(1)
    folder, triples = (graph.root / paths.PKGC).absolute(), sample(graph.test, 2 * TIMED_TRIPLES)
    model = load_scorer(folder)
    prompter = load_network(folder, model.manifest["weights"])[1]
    triples = triples[prompter.can_read(triples)][:TIMED_TRIPLES]
    prompts, scores = prompter(triples), model.score(triples)
    by_length = np.argsort([len(prompt) for prompt in prompts])
    is_entailment = model.manifest["settings"]["prompt"] == "entailment"
    family = AutoModelForSequenceClassification if is_entailment else AutoModel
    plain = family.from_pretrained(folder / ENCODER, dtype=fast_dtype()).eval()

    @torch.inference_mode()
    def loop(batch_size: int) -> torch.Tensor:
        """Return the output at each prompt's first token, in the order of length. A word stands for a soft token."""
        outputs = []
        for batch in batches(len(prompts), batch_size):
            tokens, mask = pad([prompts[row] for row in by_length[batch]])
            output = plain(input_ids=tokens.abs(), attention_mask=mask)
            outputs.append(output.logits if is_entailment else output.last_hidden_state[:, 0])
        return torch.cat(outputs).float()

    trials = {size: cpu_timed(partial(loop, size)) for size in PEER_BATCH_SIZES}
    best = min(trials, key=lambda size: trials[size][1])
    if is_entailment:
        entailment, contradiction = trials[best][0][:, entailment_labels(plain.config)].T
        assert np.corrcoef(entailment - contradiction, scores[by_length])[0, 1] > 0.999
    ours, theirs = take_turns({"kgmill": partial(model.score, triples), "peer": partial(loop, best)}).values()
    speeds = (f"{len(triples) / median(seconds):.0f}" for seconds in (ours, theirs))
    header = ["kgmill, triples a CPU second", "transformers", "Its best batch size", "Ratio"]
    print_table(header, [[*speeds, best, ratio(theirs, ours)]])


if __name__ == "__main__":
    command, name, *rest = sys.argv[1:]
    {"real": real, "train": train, "rerank": rerank, "speed": speed}[command](Graph(name), *rest)
