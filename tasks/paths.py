"""A workspace's files, relative to its root."""

from pathlib import Path

PARAMS = Path("params.yaml")
DVC_YAML = Path("dvc.yaml")
DVC_LOCK = Path("dvc.lock")

# What stages write, and DVC caches.
EXTRACTED = Path("data/extracted")
GRAPH = Path("data/graph")
TRIPLES = GRAPH / "triples"
ENTITIES = GRAPH / "entities"
RELATIONS = GRAPH / "relations"
ATTRIBUTES = GRAPH / "attributes"
CLASSIFICATION = GRAPH / "classification"
VOCABULARY = (ENTITIES, RELATIONS)
VALIDATED = Path("data/validated.json")
TRAITS = Path("data/traits.parquet")
IMPLIED = Path("data/implied.parquet")
CONSTRAINTS = Path("data/constraints.parquet")
BREACHES = Path("data/breaches.parquet")
CHANGES_PASSED = Path("data/changes-passed.json")
"""Its content never changes. A stage that depends on it waits for the gate on what changed, and no label reruns it."""
SNAPSHOT = Path("data/snapshot")
SNAPSHOT_MANIFEST = SNAPSHOT / "manifest.json"
"""It is written last. Without it there is no snapshot, and the next run takes one."""
SNAPSHOT_GRAPH = SNAPSHOT / "graph"
"""The graph that the models are trained and measured on."""
SPLIT = Path("data/split")
TRAIN = SPLIT / "train.parquet"
VALID = SPLIT / "valid.parquet"
TEST = SPLIT / "test.parquet"
NEGATIVES = Path("data/negatives")
TRAIN_EXAMPLES = NEGATIVES / "train"
VALID_EXAMPLES = NEGATIVES / "valid"
HARD_SETS = NEGATIVES / "held_out.parquet"
MODELS = Path("models")
TEXT = MODELS / "encode"
EMBED = MODELS / "embed"
PKGC = MODELS / "pkgc"
DRAM = MODELS / "dram"
FUSE = MODELS / "fuse"
DISCOVERY = MODELS / "complete"
"""The candidates as they were found. No label changes them."""
UPDATE = MODELS / "update"
"""The models and the candidates for today's graph, laid out as in MODELS. It has none while that is the snapshot."""
UPDATE_MANIFEST = UPDATE / "manifest.json"
UPDATED_SNAPSHOT = UPDATE / "snapshot.json"
"""A copy of the manifest of the snapshot whose models were brought up to date, if they were. It is written last."""
CANDIDATES = Path("data/candidates.parquet")
"""The same candidates in the order that the verdicts so far suggest, without those that people have rejected."""
CANDIDATE_QUEUE = Path("data/queues/candidates.parquet")
"""What it takes to order them again after one more verdict."""
TOP_ANSWERS = Path("data/top_answers.parquet")
DOUBT = MODELS / "doubt"
DOUBTS = DOUBT / "triples.parquet"
"""The graph's triples, each with a suspicion that no label changes. The audit reads these."""
SUSPECTS = Path("data/suspects.parquet")
"""The same triples and the odd literal values, in the order that the verdicts so far suggest."""
SUSPECT_QUEUE = Path("data/queues/suspects.parquet")
DUPLICATES = Path("data/duplicates.parquet")
AUDIT = Path("data/audit")
REPORT = Path("reports/index.html")
RELEASED = Path("data/released")
LINKS = Path("data/links")
ANSWERS = Path("data/answers")
METRICS = Path("metrics")
LABEL_FREE = METRICS / "label_free.json"
PLOTS = METRICS / "plots"

# What no rerun can bring back. None is a stage's output.
LABELS = Path("labels")
SALT = LABELS / "salt"
AUDITS = Path("audits")
PAST_QUEUES = AUDITS / "queues"
LLM_JOURNAL = AUDITS / "llm"
RELEASES = Path("releases")
BASELINE = RELEASES / ".baseline"
"""The source graph of the last run that ended in a release."""
SHEETS = Path("sheets")
EXPORTS = Path("exports")

# Bookkeeping that can be deleted between runs.
STATE = Path(".kgmill")
FINGERPRINTS = STATE / "fingerprints"
PARTIAL = STATE / "partial"
MEMO = STATE / "memo"
DOWNLOADS = STATE / "downloads"
HASHES = STATE / "hashes.json"
CACHE_HASHES = STATE / "cache-hashes.json"
LAST_SEEN = STATE / "last-seen.json"
FAILURE = STATE / "failure.json"
CHANGES = STATE / "changes"
"""What the last run found had changed, and its verdict. Each run writes them again, outside DVC's cache."""
AWAITING = STATE / "awaiting-labels"
RUN_LOCK = STATE / "run.lock"
LLM_LOCK = STATE / "llm.lock"
PREFECT = STATE / "prefect"
