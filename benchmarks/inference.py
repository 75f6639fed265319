"""Exact inference against pyAgrum: `python benchmarks/inference.py agreement|queries|questions|batches|command|scale`.

All run on one core, and times are CPU times. pyAgrum tries each of its ways, and the quickest takes turns with kgmill.
"""

import gzip
import math
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pyagrum
import pyarrow as pa
from common import DATA, print_table
from races import cpu_timed, ratio, take_turns, use_one_core

from kgmill.inference.cases import answer_cases
from kgmill.inference.formats.read import read_network
from kgmill.inference.network import Network, Node
from kgmill.inference.reasoner import Reasoner

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from networks import lazy_propagation, most_probable_explanation, random_questions, sample, to_pyagrum

NETWORKS = DATA / "networks"
TIMED = ("hepar2", "pathfinder", "andes", "munin1")
CASES = 10_000
PEER_RUNS, RUN_LENGTH = 20, 10
"""Where pyAgrum answers a case at a time, it is timed on so many runs of neighbours among the sorted distinct cases."""
LARGEST_JOINT = 1_000_000
"""pyAgrum may also answer all cases from one joint table of their columns, if that has at most so many entries."""


def peer_model(path):
    """Return the file as another program reads it. pyAgrum refuses child.bif and swaps parents in UAI files."""
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / path.name.removesuffix(".gz")
        plain.write_bytes(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        if plain.name == "asia.uai":
            return numbered_asia()
        if plain.name != "child.bif":
            return pyagrum.loadBN(str(plain))
        from pgmpy.readwrite import BIFReader

        nodes = []
        for table in BIFReader(str(plain)).get_model().get_cpds():
            states = tuple(table.state_names[table.variable])
            nodes.append(Node(table.variable, states, tuple(table.variables[1:]), np.moveaxis(table.values, 0, -1)))
        return to_pyagrum(Network(nodes))


def numbered_asia():
    """Return asia.bif with the numbers that asia.uai has for names."""
    model = peer_model(NETWORKS / "asia.bif.gz")
    for number, name in enumerate(("asia", "smoke", "bronc", "lung", "tub", "either", "dysp", "xray")):
        model.changeVariableLabel(name, "yes", "0")
        model.changeVariableLabel(name, "no", "1")
        model.changeVariableName(name, str(number))
    return model


def agreement():
    """Print each network's largest difference from pyAgrum."""

    def row(path):
        network = read_network(path)
        reasoner, model = Reasoner(network), peer_model(path)
        counts = [min(count, len(network) - 1) for count in (0, 1, 3, 5)] * (2 if "diabetes" in path.name else 10)
        worst = 0.0
        for query, evidence in random_questions(network, counts, np.random.default_rng(0)):
            ours = list(reasoner.query(query, evidence).posterior[query].values())
            theirs = lazy_propagation(model, query, evidence)
            worst = max(worst, np.abs(np.subtract(ours, theirs)).max())
        everything, seconds = cpu_timed(lambda: reasoner.query((), evidence))
        assert everything.exact
        worst = max(worst, np.abs(np.subtract(list(everything.posterior[query].values()), theirs)).max())
        return path.name, len(network), len(counts), f"{worst:.1e}", f"{1000 * seconds:.1f}"

    header = ["File", "Nodes", "Queries", "Largest difference", "All marginals, ms"]
    print_table(header, map(row, sorted(NETWORKS.iterdir())))


def quickest(ways, scales=None):
    """Try each of pyAgrum's ways once, and return the name of the quickest with its answers.

    `scales` says by how much to multiply each way's time, where some do only a part of the work.
    """
    trials = {name: cpu_timed(work) for name, work in ways.items()}
    best = min(trials, key=lambda name: trials[name][1] * (scales[name] if scales else 1))
    return best, trials[best][0]


def posterior_ways(model, questions):
    """Return, by name, the ways in which pyAgrum can give one node's posterior for each question."""
    engine = pyagrum.LazyPropagation(model)

    def reused(query, evidence):
        if not engine.isTarget(query) or engine.nbrTargets() > 1:
            engine.setTargets({query})
        for node in set(engine.hardEvidenceNodes()) - set(map(model.idFromName, evidence)):
            engine.eraseEvidence(node)
        engine.updateEvidence(evidence)
        return engine.posterior(query).tolist()

    def eliminated(query, evidence):
        fresh = pyagrum.VariableElimination(model)
        fresh.setEvidence(evidence)
        fresh.addTarget(query)
        return fresh.posterior(query).tolist()

    ways = {"fresh": partial(lazy_propagation, model), "reused": reused, "elimination": eliminated}
    return {name: lambda ask=ask: [ask(*question) for question in questions] for name, ask in ways.items()}


def microseconds_and_ratio(own_work, peer_work, count):
    """Let the two take turns at `count` questions, and return each one's time for a question, and the ratio."""
    ours, theirs = take_turns({"kgmill": own_work, "pyAgrum": peer_work}).values()
    return *(f"{1e6 * median(seconds) / count:,.0f}" for seconds in (ours, theirs)), ratio(theirs, ours)


def queries():
    """Print the time of one query, beside pyAgrum's. kgmill keeps no plan or answer between the rounds."""

    def row(name):
        network = read_network(NETWORKS / f"{name}.bif.gz")
        reasoner, questions = Reasoner(network), random_questions(network, [1, 5, 10] * 100, np.random.default_rng(1))

        def own_work():
            return [reasoner.query(*question) for question in questions]

        ways = posterior_ways(to_pyagrum(network), questions)
        best, expected = quickest(ways)
        for (query, _), answer, shares in zip(questions, own_work(), expected, strict=True):
            np.testing.assert_allclose(list(answer.posterior[query].values()), shares, atol=1e-9)
        return name, *microseconds_and_ratio(own_work, ways[best], len(questions)), best

    print_table(["Network", "kgmill, µs", "pyAgrum, µs", "Ratio", "pyAgrum's way"], map(row, sys.argv[2:] or TIMED))


def peer_ways(model, kind):
    """Return the ways in which pyAgrum can answer one kind of question. Each returns a list of probabilities."""
    if kind == "likeliest, all nodes":
        return [lambda _, evidence: [most_probable_explanation(model, evidence)]]

    def answer(engine, query, evidence):
        engine.setEvidence(evidence)
        if kind == "likelihood":
            engine.setTargets(set(query))
            return engine.posterior(query[0]).tolist()
        engine.addJointTarget(set(query))
        joint = engine.jointPosterior(set(query))
        return [joint.argmax()[1]] if kind.startswith("likeliest") else joint.toarray().ravel().tolist()

    reused = pyagrum.LazyPropagation(model)

    def on_reused_engine(query, evidence):
        reused.eraseAllTargets()
        return answer(reused, query, evidence)

    return [
        lambda *question: answer(pyagrum.LazyPropagation(model), *question),
        lambda *question: answer(pyagrum.VariableElimination(model), *question),
        on_reused_engine,
    ]


def own_answer(reasoner, kind, query, hard, soft):
    if kind == "likelihood":
        return list(reasoner.query(query[0], hard, likelihood=soft).posterior[query[0]].values())
    if kind.startswith("joint"):
        return [row.probability for row in reasoner.query(query, hard, joint=True).joint]
    return [reasoner.query(query, hard, likeliest=1).likeliest[0].probability]


def questions_of_kind(network, kind, count):
    """Yield query nodes with 1, 5 or 10 findings, hard and soft."""
    rng = np.random.default_rng(3)
    n_targets = {"likelihood": 1, "likeliest, all nodes": 0}.get(kind, 3)
    for _, hard in random_questions(network, [n_targets + findings for findings in (1, 5, 10)] * (count // 3), rng):
        query, soft = [hard.popitem()[0] for _ in range(n_targets)], {}
        if kind == "likelihood":
            for node in list(hard)[::2]:
                del hard[node]
                soft[node] = rng.random(network.sizes[network.node(node)]).tolist()
        yield query, hard, soft


def questions():
    """Print the times of soft evidence, joint posteriors and likeliest explanations, beside pyAgrum's quickest way."""

    def row(name, network, model, kind):
        reasoner = Reasoner(network)
        is_slow = name == "munin1" or kind == "likeliest, all nodes"
        asked = list(questions_of_kind(network, kind, 6 if is_slow else 30))
        ways = peer_ways(model, kind)
        if name == "munin1" and kind != "likelihood":
            ways.pop()  # A reused engine is the slowest way to these joint posteriors, and can take minutes.

        def own_work():
            return [own_answer(reasoner, kind, *question) for question in asked]

        works = {way: lambda way=way: [way(query, hard | soft) for query, hard, soft in asked] for way in ways}
        best, expected = quickest(works)
        for ours, theirs in zip(own_work(), expected, strict=True):
            np.testing.assert_allclose(sorted(ours), sorted(theirs), rtol=1e-6)
        return name, kind, *microseconds_and_ratio(own_work, works[best], len(asked))

    def rows(name):
        network = read_network(NETWORKS / f"{name}.bif.gz")
        model = to_pyagrum(network)
        for kind in ("likelihood", "joint, 3 nodes", "likeliest, 3 nodes", "likeliest, all nodes"):
            if (name, kind) != ("munin1", "likeliest, all nodes"):  # This takes gigabytes.
                yield row(name, network, model, kind)

    header = ["Network", "Question", "kgmill, µs", "pyAgrum, µs", "Ratio"]
    print_table(header, (row for name in sys.argv[2:] or ("alarm", *TIMED) for row in rows(name)))


def case_tables(network, rng):
    query, *others = rng.permutation(len(network))
    states = sample(network, CASES, rng)
    for shape, columns, filled in (
        ("10 columns, all filled", others[:10], 1),
        ("15 columns, a third blank", others[:15], 2 / 3),
        ("every column, about 5 filled", others, 5 / len(others)),
    ):
        table = {
            network.names[node]: pa.array(network.nodes[node].states).take(
                pa.array(states[:, node], mask=rng.random(CASES) >= filled)
            )
            for node in columns
        }
        yield shape, network.names[query], pa.table(table)


def from_joint_table(model, query, columns, cases):
    """Return the query's posterior in each case, from pyAgrum's joint table of the query and the columns."""
    engine, nodes = pyagrum.VariableElimination(model), [query, *columns]
    engine.addJointTarget(set(nodes))
    joint = engine.jointPosterior(set(nodes)).reorganize(nodes).toarray()  # The first node is the last axis.
    places = {node: {label: i for i, label in enumerate(model.variable(node).labels())} for node in reversed(columns)}
    answers = []
    for case in cases:
        part = joint[tuple(place.get(case.get(node), slice(None)) for node, place in places.items())]
        weights = part.reshape(-1, joint.shape[-1]).sum(0)
        answers.append(weights / weights.sum())
    return answers


def batches():
    """Print the time of a table of cases, beside pyAgrum's.

    Both answer each distinct case once. pyAgrum gets them sorted, so that a reused engine has the least to change.
    Only kgmill's time includes reading the table and finding the distinct cases.
    """

    def row(reasoner, model, query, table):
        own_work = partial(answer_cases, reasoner, table, query)
        first_state = own_work().table.column(table.num_columns).to_numpy()
        found = (tuple((node, state) for node, state in case.items() if state) for case in table.to_pylist())
        answers = dict(zip(found, first_state, strict=True))
        distinct = sorted(answers, key=lambda case: ([node for node, _ in case], case))
        starts = np.linspace(0, max(0, len(distinct) - RUN_LENGTH), PEER_RUNS, dtype=int)
        timed_cases = [case for start in starts for case in distinct[start : start + RUN_LENGTH]]
        ways = posterior_ways(model, [(query, dict(case)) for case in timed_cases])
        answered = dict.fromkeys(ways, timed_cases)
        if math.prod(model.variable(node).domainSize() for node in [query, *table.column_names]) <= LARGEST_JOINT:
            ways["joint table"] = partial(from_joint_table, model, query, table.column_names, [*map(dict, distinct)])
            answered["joint table"] = distinct
        scales = {name: len(distinct) / len(cases) for name, cases in answered.items()}
        best, expected = quickest(ways, scales)
        np.testing.assert_allclose([answers[case] for case in answered[best]], np.array(expected)[:, 0], atol=1e-9)
        ours, theirs = take_turns({"kgmill": own_work, "pyAgrum": ways[best]}).values()
        theirs = [seconds * scales[best] for seconds in theirs]
        return f"{len(distinct):,}", f"{median(ours):.3f}", f"{median(theirs):.3f}", ratio(theirs, ours), best

    def rows(name):
        network = read_network(NETWORKS / f"{name}.bif.gz")
        reasoner, model = Reasoner(network), to_pyagrum(network)
        for shape, query, table in case_tables(network, np.random.default_rng(2)):
            yield name, shape, *row(reasoner, model, query, table)

    header = ["Network", "10,000 cases", "Distinct", "kgmill, s", "pyAgrum, s", "Ratio", "pyAgrum's way"]
    print_table(header, (row for name in sys.argv[2:] or TIMED for row in rows(name)))


def command():
    """Print the time of the whole command."""
    line = [sys.executable, "-m", "kgmill", "infer", NETWORKS / "hepar2.bif.gz", "--query", "PBC"]
    line += ["--evidence", "ama=present", "--evidence", "itching=present", "--json"]
    seconds = [cpu_timed(lambda: subprocess.run(line, check=True, capture_output=True))[1] for _ in range(6)]
    print(f"kgmill infer on hepar2: first run {seconds[0]:.2f} s, then {median(seconds[1:]):.2f} s")


def scale():
    """Print the time and memory for a hidden Markov model with every output observed, and for a long table of cases."""

    def chain(steps):
        rng, nodes, states = np.random.default_rng(0), [], ("a", "b", "c")
        for i in range(steps):
            nodes.append(Node(f"h{i}", states, (f"h{i - 1}",) * (i > 0), rng.dirichlet([1] * 3, (3,) * (i > 0))))
            nodes.append(Node(f"o{i}", states, (f"h{i}",), rng.dirichlet([1] * 3, 3)))
        reasoner = Reasoner(Network(nodes))
        return f"all marginals of {2 * steps:,} nodes", lambda: reasoner.query((), {f"o{i}": "a" for i in range(steps)})

    def cases(rows):
        network, rng = read_network(NETWORKS / "hepar2.bif.gz"), np.random.default_rng(0)
        states = sample(network, rows, rng)
        columns = {
            node.name: pa.array(node.states).take(pa.array(states[:, i], mask=rng.random(rows) < 0.5))
            for i, node in enumerate(network.nodes)
        }
        return f"{rows:,} hepar2 cases, half blank", lambda: answer_cases(Reasoner(network), pa.table(columns), "PBC")

    def row(job):
        seconds = cpu_timed(job[1])[1]
        return job[0], f"{seconds:.2f}", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f}"

    chain(2)[1]()
    jobs = ((chain, 1_000), (chain, 10_000), (cases, 30_000), (cases, 300_000))
    print_table(["Job", "Seconds", "Peak MB so far"], (row(make(size)) for make, size in jobs))


if __name__ == "__main__":
    use_one_core()
    pyagrum.setNumberOfThreads(1)
    {part.__name__: part for part in (agreement, queries, questions, batches, command, scale)}[sys.argv[1]]()
