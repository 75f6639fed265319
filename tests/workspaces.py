"""Small workspaces that run the whole pipeline, and what their runs leave behind."""

import random
import re
import subprocess
import sys
import time
from contextlib import suppress

import psutil
from commands import environment, kgmill, python
from ruamel.yaml import YAML

from kgmill.io.files import file_hash
from kgmill.io.hashing import files_in
from kgmill.settings import laid_over

NO_LANGUAGE_MODELS = ["pkgc.enabled=false", "dram.enabled=false", "encode.enabled=false"]


def world(seed=0, clubs=24):
    """The true triples about clubs of six people, who know each other and live in the club's town."""
    people = [(f"p{seed}-{n}", n // 6) for n in range(6 * clubs)]
    return [
        *((a, "knows", b) for a, club in people for b, other in people if club == other and a != b),
        *((a, "member", f"c{seed}-{club}") for a, club in people),
        *((a, "lives", f"t{club % 8}") for a, club in people),
    ]


def most_of(triples):
    return sorted(random.Random(0).sample(triples, len(triples) * 85 // 100))


def false_triples(count):
    true = set(world())
    people = sorted({head for head, _, _ in true})
    return random.Random(0).sample([t for a in people for b in people if (t := (a, "knows", b)) not in true], count)


def write_tsv(path, triples):
    path.write_text("".join("\t".join(triple) + "\n" for triple in triples), encoding="utf-8")
    return path


def make(root, *settings, reference=True):
    """A workspace with its source inside it, and a fixed salt."""
    (root / "labels").mkdir(parents=True)
    (root / "labels" / "salt").write_text("fixed")
    write_tsv(root / "source.tsv", most_of(world()))
    write_tsv(root / "truth.tsv", world() + world(seed=1))
    settings = [
        "extract.sources=[source.tsv]",
        *NO_LANGUAGE_MODELS,
        *["audit.reference=truth.tsv"] * reference,
        *settings,
    ]
    kgmill("init", root, *(f"--set={setting}" for setting in settings))
    return root


def change(root, dotted):
    yaml = YAML(typ="safe")
    yaml.dump(laid_over(yaml.load(root / "params.yaml"), dotted), root / "params.yaml")


def dvc(*arguments, **options):
    return python("dvc", *arguments, **options)


def git(root, *arguments):
    identity = ["-c", "user.name=kgmill tests", "-c", "user.email=tests@example.org"]
    return subprocess.run(["git", *identity, *map(str, arguments)], cwd=root, check=True, capture_output=True)


def ran(done):
    """The stages that really ran under `kgmill run` or `dvc repro`, but for the three that always do."""
    names = re.findall(r"^Running stage '(.+)':", done.stdout, re.M)
    names += re.findall(r"^\[(.+)\]\n(?!  reused)", done.stderr, re.M)
    return set(names) - {"fingerprint", "changes", "release"}


def artifacts(root):
    folders = ("data", "models", "metrics")
    return {str(file.relative_to(root)): file_hash(file) for folder in folders for file in files_in(root / folder)}


def releases(root):
    """The numbered releases, and the one that `latest` names."""
    latest = root / "releases" / "latest"
    return sorted(path.name for path in root.glob("releases/0*")), latest.resolve().name if latest.exists() else None


def start(module, *arguments, **options):
    """A process with a process group of its own, whose output can be read as it comes."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": environment(), **options}
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)], text=True, start_new_session=True, **options
    )


def process_of(name, parent):
    """The process below `parent` that runs this stage or this module, if there is one yet."""
    for child in psutil.Process(parent.pid).children(recursive=True):
        with suppress(psutil.Error):
            if child.name() == name or child.cmdline()[-2:] in (["kgmill.tasks", name], ["-m", name]):
                return child
    assert parent.poll() is None, parent.stdout.read()
    return None


def has_ended(process):
    """Whether a psutil process is gone, or only waits for its parent to notice."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition, seconds=300, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return result
