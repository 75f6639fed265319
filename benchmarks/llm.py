"""How well a language model tells true candidates from false ones, by a pool's model-labelled verdicts.

python benchmarks/llm.py FOLDER --url URL --model NAME     any OpenAI-compatible server
python benchmarks/llm.py FOLDER --llama-server PROGRAM     the tests' small model, on a server that this starts

It asks about as many true candidates as false ones. FOLDER keeps the answers, so a second run asks nothing.
"""

import argparse
import os
import random
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pools
import pyarrow as pa
from scipy.stats import mannwhitneyu

from kgmill.extraction.extract import extract
from kgmill.llm.judging import judge
from kgmill.llm.prompts import top_prompts
from kgmill.llm.settings import KEY_VARIABLE, LlmSettings


def small_server(program, folder):
    """Return a context in which the small model is served."""
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from llm_servers import llama_server, write_small_model

    return llama_server(program, write_small_model(folder / "small.gguf"), os.environ.setdefault(KEY_VARIABLE, "local"))


def area_under_curve(true, false):
    return mannwhitneyu(true, false).statistic / (len(true) * len(false))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    server = parser.add_mutually_exclusive_group(required=True)
    server.add_argument("--url")
    server.add_argument("--llama-server")
    parser.add_argument("--model", default="SmolLM2-135M-Instruct")
    parser.add_argument("--graph", default="wiki27k")
    parser.add_argument("--half", choices=pools.HALVES, default="tuning")
    parser.add_argument("--each", type=int, default=50, help="true candidates, and false ones")
    parser.add_argument("--answer-tokens", type=int, default=16)
    arguments = parser.parse_args()

    folder, rng = arguments.folder / arguments.graph, random.Random(0)
    if not (graph := folder / "graph").exists():
        extract([str(pools.write_source(arguments.graph, folder / "source"))], graph)
    verdicts = pools.verdicts(f"{arguments.graph}-candidates", arguments.half)
    true, false = (
        rng.sample(sorted(triple for triple in verdicts if verdicts[triple] == verdict), arguments.each)
        for verdict in ("true", "false")
    )
    rows = [dict(zip(pools.TRIPLE, triple, strict=True), score=rng.random()) for triple in true + false]
    prompts = top_prompts(pa.Table.from_pylist(rows), "score", len(rows), graph)
    with small_server(arguments.llama_server, folder) if arguments.llama_server else nullcontext(arguments.url) as url:
        limits = {"budget": 4 * len(rows), "answer_tokens": arguments.answer_tokens}
        chances = judge(prompts, LlmSettings(url=url, model=arguments.model, **limits), folder / "llm", folder / "lock")

    sides = [np.array([chances.get(triple, 0.5) for triple in side]) for side in (true, false)]
    resampler = np.random.default_rng(0)
    areas = [area_under_curve(*(resampler.choice(side, len(side)) for side in sides)) for _ in range(1000)]
    low, high = np.quantile(areas, [0.025, 0.975])
    print(f"Verdicts: {len(chances.keys() & prompts.keys())} of {len(rows)}")
    print(f"Area under the ROC curve: {area_under_curve(*sides):.2f} (95% bootstrap interval {low:.2f} to {high:.2f})")
    for name, side in zip(("true", "false"), sides, strict=True):
        print(f"Of {len(side)} {name} candidates, it accepts {(side > 0.5).sum()} and rejects {(side < 0.5).sum()}")


if __name__ == "__main__":
    main()
