# Where the graph comes from, and what to keep of a dump.
extract:
  # Files, folders, URLs or pykeen:NAME. They merge; where their text differs, the first wins.
  sources:
    - example:umls
  # The languages of labels, descriptions and aliases, best first, as lower-case codes.
  languages:
    - en
  # Predicates or columns that hold entities' names, best first. They come before the usual ones.
  name_properties: []
  # What numbers and dates in a plain table's tail column are, unless the table shows them to be ids.
  numbers: attributes
  # The schema that you declare: domain, range, subclass, functional and so on.
  axioms:
    # For a relation, the class of its heads.
    domain: {}
    # For a relation, the class of its tails.
    range: {}
    # For a class, its superclasses.
    subclass: {}
    # For a relation, the relations that it implies.
    subproperty: {}
    # For a relation, the one that says the same from tail to head.
    inverse: {}
    # For a class, the classes with which it shares no instance.
    disjoint: {}
    # The relations that give a head at most one tail.
    functional: []
    # The relations that give a tail at most one head.
    inverse_functional: []
    # The relations that hold in both directions.
    symmetric: []
    # The relations that hold from A to C whenever they hold from A to B and from B to C.
    transitive: []
  # Wikidata statements to keep: each property's best rank, or all that are not deprecated.
  ranks: best
  # Keep the qualifiers of Wikidata's statements, from its JSON, as the statements' properties.
  qualifiers: false
  # Whether Freebase's mediator nodes are collapsed into direct triples, dropped or kept.
  mediators: collapse
  # Whether RDF's subclass axioms are also triples. With auto they are if they outnumber the other triples.
  hierarchy: auto
  # Whether a triple that RDF reifies, but does not state, is only quoted or is a fact.
  unasserted: quoted
  # With labels, the blank nodes of N-Triples keep the file's labels as ids, and none is collapsed.
  blank_ids: content
  # For the URL of each remote JSON-LD context, the file that holds your copy of it.
  contexts: {}
  # Keep Freebase's schema, key and bookkeeping predicates.
  housekeeping: false
  # The run fails if a larger share of a file's lines cannot be read.
  max_rejected_share: 0.001
  # Accept files that are cut short or have many unreadable lines. The manifest records it.
  excerpt: false
  # The share of the built-in example's triples that are planted and false.
  example_false_share: 0.02

# Which part of the extracted graph to work on. The filters apply in this order; with none, all of it.
subset:
  # Keep only these relations. They replace the wiki27k recipe's own list.
  relations: []
  # Leave these relations out.
  exclude_relations: []
  # Keep the triples of instances of these classes or of their subclasses.
  classes: []
  # Which ends of a triple must be such an instance.
  class_ends: head
  # The relations from an instance to its class. An entity's `types` count too.
  instance_of:
    - P31
    - http://www.w3.org/1999/02/22-rdf-syntax-ns#type
  # The relations from a class to its superclass.
  subclass_of:
    - P279
    - http://www.w3.org/2000/01/rdf-schema#subClassOf
  # Keep the triples among the entities within `hops` of these.
  seeds: []
  # Steps from a seed, along triples in either direction.
  hops: 2
  # A published benchmark's selection.
  recipe: null
  # How many entities the wiki27k recipe draws.
  recipe_entities: 27122
  # Seeds the wiki27k recipe's draw.
  seed: 0
  # Drop entities with fewer neighbours than this, until none is left to drop.
  k_core: 0

# Checks that the graph must pass before anything trains on it.
validate:
  # The least share of the triples' entities that must have a label.
  min_label_coverage: 0.0
  # Your own checks, each with name, summary (SQL), expect, kwargs, and optionally rows (SQL) and severity.
  checks: []

# The traits of each relation, and the facts that they imply.
logic:
  # Whether traits are also learnt from the triples. If false, only the schema and `relations` give them.
  learn: true
  # Your word on a relation, by id or name, such as {spouse: {symmetric: true}}. `kgmill run` lists what it found.
  relations: {}

# What must hold in the graph. A new breach of a declared constraint blocks the run.
constraints:
  # Your own constraints, beside those of the graph's schema. `kgmill constraints accept` adds learnt ones.
  declared: []
  # The ids of constraints to ignore. `kgmill constraints dismiss` adds to them.
  dismissed: []
  # Files of SHACL shapes, which count as declared constraints.
  shapes: []
  # Whether to learn constraints from the graph. Their breaches become suspects, and never block.
  learn: true
  # The least share of its cases in which a learnt constraint must hold.
  min_strength: 0.95
  # The relations that link an entity to its class. Null finds them by their names, such as `instance of`.
  typing: null
  # Whether an entity with no known class breaches a declared domain or range.
  require_types: false
  # Your own checks, written as in `validate`. They can read the tables `constraints` and `breaches`.
  checks: []

# When the models are trained again. Until then they are only brought up to date with the graph.
snapshot:
  # Retrain once more than this share of the triples or of the entities has changed. 0 retrains on any change.
  retrain_after: 0.05
  # A graph whose training is expected to need more is refused at once. Null is the machine's memory.
  memory_gb: null

# Training, validation and test triples. A source's own split is kept.
split:
  # With a triple's hash, decides its part. A growing graph keeps its split while this stays.
  seed: 0
  # The share held out for validation.
  valid: 0.1
  # The share held out for testing.
  test: 0.1
  # Take (tail, relation, head) out of training when (head, relation, tail) is held out.
  remove_reversed: false

# Each entity's label and description as one vector, from a frozen text encoder.
encode:
  # False leaves every entity without a text vector.
  enabled: true
  # A Hugging Face encoder's name, NAME@REVISION, or folder. Null is a small one for the text's language.
  encoder: null
  # How the tokens' states become one vector. Null follows the encoder's own files, or else is `mean`.
  pooling: null
  # What is put before each text, such as "query: ". Null follows the encoder's own files.
  prefix: null
  # Longer text is cut.
  max_tokens: 64
  # Encode only a sample, and learn a vector for each token from it. Null does so above 200,000 texts.
  static: null

# The graph embedding. A null follows the graph's size and density.
embed:
  # ComplEx, DistMult, TuckER, TransE, RotatE or ConvE. Any other PyKEEN model trains through PyKEEN.
  model: ComplEx
  # Add a learned projection of its text vector to each entity that has one.
  text: true
  # Real numbers per entity.
  dimension: null
  # The most passes over the training triples. Validation can stop training sooner.
  epochs: null
  # Validation checks in a row without a gain, after which training stops.
  patience: 3
  # Queries per step.
  batch_size: null
  # Entities drawn for each step's softmax. A graph with about this many or fewer uses them all.
  negatives: null
  # The step size: Adagrad's, or Adam's for a model that PyKEEN trains.
  learning_rate: null
  # The weight of the N3 penalty.
  regularisation: null
  # The same seed, machine and thread count give the same model.
  seed: 0

# The false triples that PKGC learns from.
negatives:
  # The number of false triples for each true one, which is the paper's K.
  per_positive: 1
  # The share (α) drawn from the entities seen on that side of the relation. The rest are the embedding's.
  random_share: 0.75
  # How many of the embedding's best wrong answers a hard negative is drawn from.
  hard_pool: 100
  # The most training triples to use. Null takes up to 100,000, and fewer where there are very many entities.
  positives: null
  # The same seed draws the same triples.
  seed: 0

# PKGC, a language model that judges triples. It is skipped where no entity has text.
pkgc:
  # False skips the model.
  enabled: true
  # A Hugging Face encoder's name, NAME@REVISION, or folder. Null is an entailment model for the text's language.
  encoder: null
  # Keep only the first layers of a BERT or RoBERTa encoder. Null keeps them all.
  layers: null
  # The share of the layers, from the first, that training leaves as they are. Null is 0.5 for `entailment`, or 0.
  frozen_share: null
  # `entailment` asks an entailment model whether an entity's text implies the triple. `template` is the paper's
  # prompt. `concatenation` is the KG-BERT baseline. Null is `entailment` if the encoder can, and else `template`.
  prompt: null
  # Templates by relation id, such as {P108: "[X] works for [Y] ."}. They override the source's and the derived.
  templates: {}
  # Learned tokens in each of a relation's six positions, in the `template` prompt.
  soft_tokens: 1
  # What a prompt says about each entity before the triple.
  support: definition
  # The most tokens of each entity's definition or attribute.
  support_tokens: 24
  # The most training steps. Null is 0 for `entailment`, and otherwise follows the graph's size, up to 1,500.
  steps: null
  # Validation checks in a row without a gain, after which training stops.
  patience: 2
  # Triples per step, true and false, over all processes.
  batch_size: 32
  # The encoder's highest step size. Null is 3e-5 for `entailment`, or 2e-4. A large encoder needs far less.
  learning_rate: null
  # The highest step size of the soft tokens and the output layer.
  prompt_learning_rate: 0.002
  # Use the encoder's dropout. It pays only when training passes over the same triples many times.
  dropout: false
  # Training processes on this machine, such as one for each GPU.
  processes: 1
  # The same seed, machine and thread count give the same model.
  seed: 0

# DRaM, which learns chain rules. A null follows the graph's size and density.
dram:
  # False skips the model.
  enabled: true
  # Read the relations' labels with the encoder. False is the paper's first ablation, and needs no download.
  language_model: true
  # A Hugging Face encoder's name, NAME@REVISION, or folder. Null is a small one for the text's language.
  encoder: null
  # Pass the encoder's states through an MLP. False is the paper's second ablation.
  mlp: true
  # The most atoms in a rule's body.
  length: null
  # Sets of attentions whose scores are added. One chain cannot keep two rules apart.
  chains: 16
  # The power to which the loss raises the scores. Above 1 it favours the answer's rank over its mass.
  sharpness: 3
  # The most training steps. Validation can stop training sooner.
  steps: null
  # Validation checks in a row without a gain, after which training stops.
  patience: 3
  # Queries per step.
  batch_size: 64
  # Adam's highest step size.
  learning_rate: 0.003
  # How many of each relation's heaviest rules to count and write.
  rules_per_relation: 20
  # The same seed, machine and thread count give the same model.
  seed: 0

# The members whose signals are fused. PKGC and DRaM take part when their own stages are enabled.
fuse:
  # Use the graph embedding.
  embedding: true
  # Use rules that are mined from the graph.
  rules: true
  # Use entities' words, types and text vectors.
  text: true
  # Use entities' numbers and dates.
  numbers: true
  # Answers to a query that the embedding and the rules each propose, plus one for every two that are known.
  depth: 40
  # The best answers to a query, which PKGC and DRaM then rerank.
  shortlist: 5

# Discovery of missing facts, with no queries given.
complete:
  # Propose facts of these relations only, by id or name. Empty means all.
  relations: []
  # Propose only facts whose head or tail is one of these, by id or name. Empty means all.
  entities: []
  # The most candidates to write. Null is a quarter of the triples and at least 1,000, or less of a large graph.
  limit: null
  # Each is hidden in turn and retrains the embedding. Null is 5; 4 above 500,000 triples; 3 above 2 million.
  folds: null
  # Hide triples as the validation split does. This is for benchmarks that hold out whole pairs of entities.
  imitate_split: false
  # The (entity, relation) pairs searched in each fold, per triple. A large graph gets fewer.
  effort: 1.0
  # The most candidates, from the top, that PKGC and DRaM rerank.
  shortlist: 6000
  # Decides the folds.
  seed: 0

# A large language model that judges the best candidates and suspects. Changing these retrains nothing.
llm:
  # An OpenAI-compatible address, such as http://127.0.0.1:8080/v1. The graph's names and descriptions are sent to
  # it, with the key in the environment variable KGMILL_LLM_KEY. Null leaves the model off.
  url: null
  # The model's name, as the server knows it. Its answers are kept under this name.
  model: null
  # The most requests that this workspace ever sends, in all its runs together, retries included.
  budget: 2000
  # How many of the best candidates it judges.
  candidates: 1000
  # How many of the most doubtful triples it judges.
  suspects: 300
  # The most tokens in one answer. A model that reasons before it answers needs some thousands.
  answer_tokens: 16
  # How many requests may be under way at once.
  parallel: 4
  # How many seconds to wait for one answer.
  timeout: 300.0

# The release gate: a sequential test on a random sample of labelled triples.
audit:
  # A graph is released only on evidence that its accuracy is above this.
  threshold: 0.9
  # The most that the chance of a false pass may be, in one audit.
  risk: 0.05
  # A gate still undecided after this many labels is inconclusive. Raising it carries on safely.
  max_labels: 500
  # The most labels that one round of additions consumes.
  round_budget: 600
  # A source that answers in place of people: a triple is correct if it is there, and wrong if not.
  reference: pykeen:umls
  # A table of head, relation, tail and label, read beside labels/. A triple not in it is unlabelled.
  labels: null
  # The share of labelled triples that a second person is asked about.
  double_label: 0.0
  # Also estimate CR@1, the share of the model's first answers that is correct.
  top_answers: false
  gates:
    # True gates every relation on its own; a list gates those named.
    relations: false
    # True gates every source on its own; a list gates those named.
    sources: false
    # Gate the triples that the sources have gained since the last pass.
    new_triples: false
    # A smaller part is gated only if a list names it. New triples wait until there are this many.
    min_triples: 100
  changes:
    # False lets every change through to the other gates.
    enabled: true
    # Fewer additions or removals than this wait, and add up. Half as many replaced values are enough.
    min_changes: 20
    # They also wait while they are less than this share of their relation. For replaced values it is halved.
    share: 0.1
    # The ids of relations and attributes that are meant to change all the time. `kgmill:name` is entities' names.
    ignore: []
  estimate:
    # The sampling design: srs, rcs, wcs, twcs or stratified. Null estimates nothing.
    design: srs
    # Labelling stops once the interval is no wider than twice this.
    margin: 0.05
    # The chance that the interval holds the true accuracy.
    confidence: 0.95
    # The most triples that twcs and stratified take from an entity. `kgmill plan` suggests a number.
    per_entity: 3
    # For stratified: size, relation, source, score, or an SQL expression (see docs/audit.md).
    strata: size
    # How strata share the draws: proportional, or neyman, which draws more where the labels so far vary more.
    allocation: proportional
    # How twcs follows a changing graph: reuse by hash order, a weighted reservoir, or a stratum per update.
    update: reuse
    # For srs: weigh triples by pagerank, degree, an SQL expression, or a map from relation to weight.
    importance: null
    # For srs: let the model's scores stand in for some labels.
    score_assisted: false
    # A table of head, relation, tail and score. Null takes the pipeline's own scores.
    scores: null
  costs:
    # The time to work out who or what a new entity is.
    seconds_per_entity: 45.0
    # The time to check one triple about it.
    seconds_per_triple: 25.0

# Each member and the fusion, measured on held-out triples.
evaluate:
  # The most to measure, drawn at random. Null is a billion over the number of entities, and mostly 2,000 or more.
  triples: null

# An embedding's guess at the graph's accuracy. The report shows it, and the gate never reads it.
label_free:
  # It trains one more embedding.
  enabled: true
  # The most triples held out and judged. A tenth of the graph is taken if that is fewer, but at least 385.
  sample: 4000
  # The score at which a triple is accepted: fitted once, fitted for each relation, or a number.
  threshold: dynamic
  # A triple's weight: uniform, its entities' mean PageRank, or a map from relation to weight (others weigh 1).
  importance: uniform
  # Seeds the sample and the generated false triples.
  seed: 0

# How far the source graph may drift from the last release's. `kgmill run --accept-drift` overrides it once.
release:
  # The number of triples may rise or fall by this share.
  max_size_change: 0.2
  # Each relation's number of triples may rise or fall by this share. A new or vanished relation counts too.
  max_relation_change: 0.5
  # A change of fewer triples than this is never drift.
  min_drift: 20
  # Your own checks on the tables size_drift and relation_drift. They are written like those of validate.
  checks: []

# Link the nodes of `infer.network` to entities of the released graph, and embed those with TransE.
link:
  # Your own table with the columns node, and entity or description or both. kgmill only reads it.
  corrections: null
  # How many passes TransE makes over the triples. With null, the number follows from the graph's size.
  epochs: null

# Answer questions on a Bayesian network in the released graph's words, or rank causes by that graph alone.
infer:
  # With false, both the link and the infer stage are skipped.
  enabled: true
  # A network's file, such as BIF, NET, XDSL, DNE or UAI, or example:chest-clinic. Null is none.
  network: example:chest-clinic
  # Each is {query: [NODE, ...], evidence: {NODE: STATE, ...}}. With no query, every node is answered.
  queries:
    - query:
        - cancer
      evidence:
        smoking: yes
        sign or symptom: present
        xray: yes
      likelihood: {}
      joint: false
      likeliest: null
    - query:
        - tuberculosis
        - cancer
      evidence:
        travel: yes
        acquired abnormality: present
      likelihood: {}
      joint: false
      likeliest: null
  # A CSV, TSV or Parquet table with a column for each node that is ever observed, and blanks where it is not.
  cases: null
  # The nodes to answer for each case. With none, every node is answered.
  targets: []
  # exact gives the posterior, guided gives bounds from a subgraph, and ncg gives a score but no probability.
  method: exact
  # Bounds are narrowed until they are this far apart.
  tolerance: 0.01
  # guided adds either the nearest nodes to its subgraph first, or those with the most similar entities.
  order: nearest
  # A question that needs more megabytes than this gets bounds instead of an exact answer.
  memory_mb: 2048.0
  # Rank the causes of cases by a relation of the graph. This needs no network.
  causes:
    # With true, the relation's heads are the findings and its tails are the causes.
    inverse: false
    # Relations from narrower to broader findings; ^NAME is the reverse. Empty finds them, and [none] uses none.
    hierarchy: []
    # The statements' property that says how often a cause shows a finding. Null finds it, and none uses none.
    frequency: null
    # Rank only the causes whose ids begin with one of these.
    prefixes: []
    # Rank only the causes that have one of these types, or lie below it.
    types: []
    # Rank only the causes in this list, or in this file's column `cause`.
    among: null
    # With true, each finding counts in full, as in naive Bayes. Otherwise those that repeat each other count less.
    independent: false
    # The relation from causes to findings, such as has_symptom. With null, no causes are ranked.
    relation: null
    # Each is {present: [TERM, ...], absent: [TERM, ...]}, and is explained on a page.
    queries: []
    # A CSV, TSV or Parquet table with the columns present and absent, whose terms are joined by |.
    cases: null
    # How many causes to list for each case.
    top: 10

# Where sharded work runs. Changing it reruns nothing.
cluster:
  # A Dask scheduler's address, such as tcp://127.0.0.1:8786. Null uses this machine's cores.
  scheduler: null

# Who hears how a run ended. Changing it reruns nothing.
notify:
  # An address that gets a JSON POST after each run. KGMILL_WEBHOOK overrides it, and stays out of git.
  webhook: null
