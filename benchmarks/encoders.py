"""The default encoders in kgmill, against ONNX Runtime in float32 and in int8: `python benchmarks/encoders.py GRAPH`.

Each encodes the same texts of a graph in KGMILL_DATA/graphs, in batches of one length. Only kgmill's time includes
splitting the texts into tokens.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import torch
from common import print_table
from completion import graph_folder, read
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from races import take_turns, use_one_core
from transformers import AutoModel, AutoTokenizer

from kgmill.models.text.pooling import encode_texts
from kgmill.models.text.pretrained import Encoder, equal_lengths, tokenize

ENCODERS = {"sentence-transformers/all-MiniLM-L6-v2": 2000, "cross-encoder/nli-deberta-v3-xsmall": 600}
"""The number of texts that each is timed on."""
MOST_TOKENS = 64


class MeanOfStates(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.model = AutoModel.from_pretrained(name, attn_implementation="eager", dtype=torch.float32)

    def forward(self, tokens):
        return torch.nn.functional.normalize(self.model(input_ids=tokens).last_hidden_state.mean(dim=1))


def exported(name, folder):
    """Return the model's files in both precisions, with the fused operators that ONNX Runtime's optimiser finds."""
    model, plain, small = MeanOfStates(name).eval(), folder / "float32.onnx", folder / "int8.onnx"
    axes = {"tokens": {0: "texts", 1: "length"}}
    example = (torch.ones((2, 16), dtype=torch.long),)
    torch.onnx.export(model, example, plain, input_names=["tokens"], dynamic_axes=axes, dynamo=False)
    config = model.model.config
    optimize_model(str(plain), "bert", config.num_attention_heads, config.hidden_size).save_model_to_file(str(plain))
    quantize_dynamic(plain, small, per_channel=True, extra_options={"DefaultTensorType": 1})
    return {"ONNX Runtime, float32": plain, "ONNX Runtime, int8": small}


def through_onnx(file, batches):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    order = np.argsort(np.concatenate([rows for rows, _ in batches]))
    return lambda: np.concatenate([session.run(None, {"tokens": own.cpu().numpy()})[0] for _, own in batches])[order]


def rows(name, texts):
    batches = list(equal_lengths(tokenize(AutoTokenizer.from_pretrained(name), texts, MOST_TOKENS, special=True)))
    with tempfile.TemporaryDirectory() as folder:
        works = {way: through_onnx(file, batches) for way, file in exported(name, Path(folder)).items()}
    works["kgmill"] = partial(encode_texts, Encoder(name, "encode"), MOST_TOKENS, "mean", texts)
    vectors = {way: work() for way, work in works.items()}
    for way, seconds in take_turns(works).items():
        cosines = (vectors[way] * vectors["ONNX Runtime, float32"]).sum(axis=1)
        yield name, way, f"{len(texts) / median(seconds):.0f}", f"{cosines.mean():.4f}"


def main(graph):
    use_one_core()
    torch.set_num_threads(1)
    labels, definitions = (read(graph_folder(graph) / f"entity2{kind}.txt") for kind in ("label", "definition"))
    names = dict(row[:2] for row in labels if row[1:])
    texts = [f"{names[row[0]]}: {row[1]}" for row in definitions if row[1:] and row[0] in names]
    header = ["Encoder", "Run by", "Texts a CPU second", "Mean cosine with float32"]
    print_table(header, (row for name, count in ENCODERS.items() for row in rows(name, texts[:count])))


if __name__ == "__main__":
    main(*sys.argv[1:])
