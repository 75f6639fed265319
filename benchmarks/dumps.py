"""`kgmill extract` on dumps, beside other parsers: `python benchmarks/dumps.py FOLDER [NAME]... [--gb N]`.

With `--cores 1 2` it times kgmill alone on so many cores, and gives its memory.
The inputs are the real excerpts, repeated with renumbered ids. They are made once, in FOLDER. Linux only.
"""

import argparse
import bz2
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
from common import DATA, print_table, timed
from isal import igzip
from races import ROUNDS, ratio

from kgmill.extraction.ntriples_tokenizer import EMPTY, TokenizedBlock
from kgmill.graph.tables import SCHEMAS
from kgmill.io import streams
from kgmill.io.files import file_hash, replacing

JSON_PEERS = ["qwikidata", "orjson", "msgspec"]
INPUTS = {
    "wikidata.json.gz": ("wikidata/*", JSON_PEERS),
    "wikidata.json.bz2": ("wikidata/*", JSON_PEERS),
    "truthy.nt.gz": ("truthy/truthy-*", ["pyoxigraph"]),
    "freebase.nt.gz": ("freebase/fb-*", ["pyoxigraph"]),
}
MARK = b"\x01"


def template(pattern: str) -> bytes:
    """Return the excerpts' readable lines, with a mark in each entity's id where the copy's number goes."""
    lines = [
        line
        for path in sorted((DATA / "dumps").glob(pattern))
        for line in b"".join(streams.chunks(path)).removeprefix(streams.BOM).split(b"\n")
    ]
    if pattern.startswith("wikidata"):
        text = b"".join(line.rstrip(b", \r") + b",\n" for line in lines if line.startswith(b"{"))
        return re.sub(rb'("[Qq]|"entity-type": ?"item", ?"numeric-id": ?)(?=\d)', rb"\1" + MARK, text)
    readable = TokenizedBlock(b"\n".join(lines) + b"\n").status > EMPTY
    text = b"".join(line + b"\n" for line, keep in zip(lines, readable, strict=True) if keep)
    return re.sub(rb"(/entity/Q|/ns/[mg]\.)", rb"\1" + MARK, text)


def make(path: Path, pattern: str, size: float) -> None:
    """Write about `size` bytes of copies, as compressed streams end to end, which is how the real dumps are made."""
    compress = bz2.compress if path.suffix == ".bz2" else lambda data: igzip.compress(data, 3)
    text, is_json = template(pattern), ".json" in path.name
    copies = int(size // len(text)) + 1
    with replacing(path) as draft, draft.open("wb") as file:
        for copy in range(copies):
            data = text.replace(MARK, b"%d" % (10 ** len(str(copies)) + copy))
            data = b"[\n" + data if is_json and copy == 0 else data
            file.write(compress(data[:-2] + b"\n]\n" if is_json and copy == copies - 1 else data))


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float
    """Resident memory of all the command's processes together."""


def run(command: list[object], cores: int, out: Path) -> Run:
    """Run a Python command on that many cores, after deleting its output folder, and measure it."""
    shutil.rmtree(out, ignore_errors=True)
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    process = psutil.Popen(["taskset", "-c", allowed, sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    sizes = [0]

    def watch() -> None:
        while process.returncode is None:
            try:
                sizes.append(sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.2)

    threading.Thread(target=watch, daemon=True).start()
    before = sum(os.times()[2:4])
    code, seconds = timed(process.wait)
    assert code == 0, command
    return Run(seconds, sum(os.times()[2:4]) - before, max(sizes) / 1e9)


def tables(folder: Path) -> list[str]:
    return [file_hash(path) for table in SCHEMAS for path in sorted(folder.glob(f"{table}/*"))]


def made_input(folder: Path, name: str, gb: float) -> Path:
    path = folder / f"{gb:g}-{name}"
    if not path.exists():
        make(path, INPUTS[name][0], gb * 1e9)
    return path


def extract(path: Path, out: Path) -> list[object]:
    return ["-m", "kgmill", "extract", path, "--out", out]


def race(name: str, path: Path):
    """Yield a row for each peer, the quickest first. All take turns on one core, and must write the same tables."""
    peers, script, folder = INPUTS[name][1], Path(__file__).with_name("dump_peers.py"), path.parent
    commands = {"kgmill": extract(path, folder / "kgmill")}
    commands |= {peer: [script, peer, path, folder / peer] for peer in peers}
    seconds = {reader: [] for reader in commands}
    for _ in range(ROUNDS):
        for reader, command in commands.items():
            seconds[reader].append(run(command, 1, folder / reader).cpu_seconds)
    ours = seconds["kgmill"]
    for peer in sorted(peers, key=lambda peer: median(seconds[peer])):
        assert tables(folder / peer) == tables(folder / "kgmill"), f"{peer} wrote other tables than kgmill."
        yield name, f"{median(ours):.1f}", peer, f"{median(seconds[peer]):.1f}", ratio(seconds[peer], ours)


def alone(name: str, path: Path, cores: list[int]):
    """Yield a row for kgmill on each number of cores."""
    out = path.parent / "kgmill"
    for count in cores:
        result = run(extract(path, out), count, out)
        written = sum(file.stat().st_size for file in out.rglob("*")) / 1e6
        yield name, count, *(f"{figure:.2f}" for figure in result), f"{written:.0f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(INPUTS), help=", ".join(INPUTS))
    parser.add_argument("--gb", type=float, default=1, help="uncompressed size")
    parser.add_argument("--cores", type=int, nargs="+")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(given.folder)  # The checkout is a workspace, whose stages `kgmill extract` would first look through.
    if given.cores:
        measure = partial(alone, cores=given.cores)
        header = ["Input", "Cores", "Seconds", "CPU seconds", "Peak GB", "MB written"]
    else:
        measure, header = race, ["Input", "kgmill, CPU seconds", "Peer", "Peer, CPU seconds", "Ratio"]
    print_table(header, (row for name in given.names for row in measure(name, made_input(Path.cwd(), name, given.gb))))
