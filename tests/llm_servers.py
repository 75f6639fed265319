"""Chat servers on loopback: a mock that misbehaves on request, and llama.cpp with a small model."""

import json
import math
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYER_PARTS = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    "self_attn.o_proj": "attn_output",
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}


def completion(text, *tokens):
    """A response's content. Each of `tokens` maps the rivals for one place to their chances, the chosen one first."""
    places = [[{"token": token, "logprob": math.log(chance)} for token, chance in each.items()] for each in tokens]
    logprobs = {"content": [{**rivals[0], "top_logprobs": rivals} for rivals in places]} if tokens else None
    return {"choices": [{"message": {"content": text}, "logprobs": logprobs}], "usage": {"total_tokens": 100}}


def data_of(request):
    """The JSON inside a request's prompt."""
    (line,) = (line for line in request["messages"][0]["content"].split("\n") if line.startswith("{"))
    return json.loads(line)


@contextmanager
def mock_server():
    """A server whose `respond(request)` gives a content, or a status, a content and headers, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append(request | {"path": self.path, "key": self.headers["Authorization"]})
            server.times.append(time.monotonic())
            if (response := server.respond(request)) is None:
                return
            status, content, headers = (*response, {})[:3] if isinstance(response, tuple) else (200, response, {})
            body = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.times, server.respond = [], [], lambda request: completion("Yes")
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.handle_error = lambda *arguments: None  # Some tests kill the client.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def write_small_model(file):
    """Write the small model in llama.cpp's format, and return the file."""
    import gguf
    import numpy as np
    from huggingface_hub import hf_hub_download
    from safetensors import deserialize

    def fetched(name):
        return Path(hf_hub_download(SMALL_MODEL, name)).read_bytes()

    config, tokenizer = json.loads(fetched("config.json")), json.loads(fetched("tokenizer.json"))
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens, special = sorted(vocabulary, key=vocabulary.get), {each["content"] for each in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(fetched("tokenizer_config.json"))["chat_template"])

    names = {"model.embed_tokens": "token_embd", "model.norm": "output_norm"}
    for layer in range(config["num_hidden_layers"]):
        names |= {f"model.layers.{layer}.{theirs}": f"blk.{layer}.{ours}" for theirs, ours in LAYER_PARTS.items()}
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in sorted(deserialize(fetched("model.safetensors"))):
        weights = np.frombuffer(stored["data"], np.uint16).reshape(stored["shape"])
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours in a head, and not its two halves.
            weights = weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        name = names[name.removesuffix(".weight")] + ".weight"
        if weights.ndim == 1:
            writer.add_tensor(name, (weights.astype(np.uint32) << 16).view(np.float32))
        else:
            writer.add_tensor(name, weights, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


@contextmanager
def llama_server(program, model, key):
    """Yield the address of a llama.cpp server that asks for a key."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    options = ["--host", "127.0.0.1", "--port", port, "--api-key", key, "--model", model, "--ctx-size", 2048]
    options += ["--parallel", 1, "--threads", 1, "--no-warmup", "--cache-ram", 0]
    log = model.with_suffix(".log")
    with log.open("w") as out, subprocess.Popen([program, *map(str, options)], stdout=out, stderr=out) as process:
        try:
            deadline = time.monotonic() + 300
            while not _is_ready(f"http://127.0.0.1:{port}/health"):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _is_ready(address):
    try:
        return httpx.get(address, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False
