# kgmill rewrites this file. Put stages of your own in a dvc.yaml in a subfolder.
stages:
  fingerprint:
    cmd: python -P -m kgmill.tasks fingerprint
    always_changed: true
    outs:
      - .kgmill/fingerprints
  extract:
    cmd: python -P -m kgmill.tasks extract
    deps:
      - .kgmill/fingerprints/extract
    outs:
      - data/extracted
  subset:
    cmd: python -P -m kgmill.tasks subset
    deps:
      - .kgmill/fingerprints/subset
      - data/extracted
    params:
      - subset
    outs:
      - data/graph
  validate:
    cmd: python -P -m kgmill.tasks validate
    deps:
      - .kgmill/fingerprints/validate
      - data/graph
    params:
      - validate
    outs:
      - data/validated.json
  logic:
    cmd: python -P -m kgmill.tasks logic
    deps:
      - .kgmill/fingerprints/logic
      - data/graph
      - data/validated.json
    params:
      - logic
      - constraints
      - complete
    outs:
      - data/traits.parquet
      - data/implied.parquet
  constraints:
    cmd: python -P -m kgmill.tasks constraints
    deps:
      - .kgmill/fingerprints/constraints
      - data/graph
      - data/traits.parquet
    params:
      - constraints
    outs:
      - data/constraints.parquet
      - data/breaches.parquet
  changes:
    cmd: python -P -m kgmill.tasks changes
    always_changed: true
    deps:
      - .kgmill/fingerprints/changes
      - data/graph
      - data/validated.json
      - data/constraints.parquet
      - data/breaches.parquet
    outs:
      - data/changes-passed.json
  snapshot:
    cmd: python -P -m kgmill.tasks snapshot
    deps:
      - .kgmill/fingerprints/snapshot
      - data/graph
      - data/validated.json
      - data/changes-passed.json
      - .kgmill/fingerprints/split
      - .kgmill/fingerprints/encode
      - .kgmill/fingerprints/embed
      - .kgmill/fingerprints/negatives
      - .kgmill/fingerprints/pkgc
      - .kgmill/fingerprints/dram
      - .kgmill/fingerprints/fuse
      - .kgmill/fingerprints/discover
    params:
      - snapshot
    outs:
      - data/snapshot:
          persist: true
  split:
    cmd: python -P -m kgmill.tasks split
    deps:
      - .kgmill/fingerprints/split
      - data/snapshot/graph/triples
      - data/snapshot/graph/classification
    params:
      - split
    outs:
      - data/split
    metrics:
      - metrics/split.json
  encode:
    cmd: python -P -m kgmill.tasks encode
    deps:
      - .kgmill/fingerprints/encode
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
    params:
      - encode
    outs:
      - models/encode
  embed:
    cmd: python -P -m kgmill.tasks embed
    deps:
      - .kgmill/fingerprints/embed
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - data/split/train.parquet
      - data/split/valid.parquet
      - models/encode
    params:
      - embed
    outs:
      - models/embed
      - metrics/plots/embed.json
  negatives:
    cmd: python -P -m kgmill.tasks negatives
    deps:
      - .kgmill/fingerprints/negatives
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - data/snapshot/graph/triples
      - data/split/train.parquet
      - data/split/valid.parquet
      - data/split/test.parquet
      - models/embed
    params:
      - negatives
    outs:
      - data/negatives
  pkgc:
    cmd: python -P -m kgmill.tasks pkgc
    deps:
      - .kgmill/fingerprints/pkgc
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - data/snapshot/graph/attributes
      - data/negatives/train
      - data/negatives/valid
      - data/negatives/pairs
    params:
      - pkgc
    outs:
      - models/pkgc
  dram:
    cmd: python -P -m kgmill.tasks dram
    deps:
      - .kgmill/fingerprints/dram
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - data/split/train.parquet
      - data/split/valid.parquet
    params:
      - dram
    outs:
      - models/dram
  fuse:
    cmd: python -P -m kgmill.tasks fuse
    deps:
      - .kgmill/fingerprints/fuse
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - data/snapshot/graph/attributes
      - models/encode
      - models/embed
      - models/pkgc
      - models/dram
      - data/split/train.parquet
      - data/split/valid.parquet
      - data/snapshot/graph/classification
    params:
      - fuse
    outs:
      - models/fuse
  discover:
    cmd: python -P -m kgmill.tasks discover
    deps:
      - .kgmill/fingerprints/discover
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - data/snapshot/graph/attributes
      - models/encode
      - models/embed
      - models/pkgc
      - models/dram
      - data/snapshot/graph/triples
      - data/snapshot/graph/schema
      - data/snapshot/graph/denied
      - data/snapshot/graph/disputed
      - data/split/train.parquet
      - data/split/valid.parquet
    params:
      - complete
      - fuse
      - embed
      - logic
    outs:
      - models/complete
  top_answers:
    cmd: python -P -m kgmill.tasks top_answers
    deps:
      - .kgmill/fingerprints/top_answers
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - data/snapshot/graph/attributes
      - models/encode
      - models/embed
      - models/pkgc
      - models/dram
      - models/fuse
      - data/split/train.parquet
      - data/split/valid.parquet
      - data/split/test.parquet
      - data/snapshot/graph/triples
      - data/snapshot/graph/denied
    params:
      - evaluate
    outs:
      - data/top_answers.parquet
  update:
    cmd: python -P -m kgmill.tasks update
    deps:
      - .kgmill/fingerprints/update
      - data/graph
      - data/snapshot
      - data/split
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - data/snapshot/graph/attributes
      - models/encode
      - models/embed
      - models/pkgc
      - models/dram
      - models/fuse
      - models/complete
    params:
      - encode
      - fuse
      - embed
      - complete
      - logic
    outs:
      - models/update
  duplicates:
    cmd: python -P -m kgmill.tasks duplicates
    deps:
      - .kgmill/fingerprints/duplicates
      - data/graph/triples
      - data/graph/entities
      - data/graph/relations
      - data/graph/attributes
      - data/validated.json
    outs:
      - data/duplicates.parquet
  doubt:
    cmd: python -P -m kgmill.tasks doubt
    deps:
      - .kgmill/fingerprints/doubt
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - data/snapshot/graph/attributes
      - models/encode
      - models/embed
      - models/pkgc
      - models/dram
      - models/complete
      - models/update
      - data/graph
      - data/traits.parquet
      - data/breaches.parquet
    params:
      - fuse
    outs:
      - models/doubt
  complete:
    cmd: python -P -m kgmill.tasks complete
    deps:
      - .kgmill/fingerprints/complete
      - models/complete
      - models/update
      - models/doubt/triples.parquet
      - data/duplicates.parquet
      - data/graph
    params:
      - constraints
      - llm
    outs:
      - data/candidates.parquet
      - data/queues/candidates.parquet
  suspects:
    cmd: python -P -m kgmill.tasks suspects
    deps:
      - .kgmill/fingerprints/suspects
      - models/doubt
      - data/graph
    params:
      - llm
    outs:
      - data/suspects.parquet
      - data/queues/suspects.parquet
  audit:
    cmd: python -P -m kgmill.tasks audit
    deps:
      - .kgmill/fingerprints/audit
      - data/graph/triples
      - data/graph/attributes
      - data/graph/entities
      - data/graph/relations
      - data/graph/denied
      - data/graph/properties
      - data/graph/renamed
      - data/candidates.parquet
      - data/queues/candidates.parquet
      - data/implied.parquet
      - models/doubt/triples.parquet
      - data/top_answers.parquet
      - labels
      - audits
    params:
      - constraints
    outs:
      - data/audit
    metrics:
      - metrics/audit.json
  evaluate:
    cmd: python -P -m kgmill.tasks evaluate
    deps:
      - .kgmill/fingerprints/evaluate
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - data/snapshot/graph/attributes
      - models/encode
      - models/embed
      - models/pkgc
      - models/dram
      - models/fuse
      - models/complete
      - data/split/train.parquet
      - data/split/valid.parquet
      - data/split/test.parquet
      - data/snapshot/graph/triples
      - data/snapshot/graph/schema
      - data/snapshot/graph/denied
      - data/snapshot/graph/disputed
      - data/snapshot/graph/classification
    params:
      - evaluate
      - complete
      - logic
    outs:
      - metrics/plots/calibration.json
      - metrics/plots/discovery.json
    metrics:
      - metrics/evaluate.json
      - metrics/relations.json
  label_free:
    cmd: python -P -m kgmill.tasks label_free
    deps:
      - .kgmill/fingerprints/label_free
      - data/snapshot/graph/triples
      - data/snapshot/graph/entities
      - data/snapshot/graph/relations
      - models/encode
    params:
      - label_free
    metrics:
      - metrics/label_free.json
  report:
    cmd: python -P -m kgmill.tasks report
    deps:
      - .kgmill/fingerprints/report
      - data/graph/entities
      - data/graph/relations
      - data/validated.json
      - data/constraints.parquet
      - data/split/manifest.json
      - data/audit
      - data/candidates.parquet
      - data/implied.parquet
      - data/suspects.parquet
      - data/breaches.parquet
      - data/duplicates.parquet
      - models/dram
      - metrics/evaluate.json
      - metrics/relations.json
      - metrics/plots/discovery.json
      - metrics/label_free.json
      - models/update/manifest.json
    outs:
      - data/report-details.html
      - reports/lists
  release:
    cmd: python -P -m kgmill.tasks release
    always_changed: true
    deps:
      - .kgmill/fingerprints/release
      - data/graph
      - data/changes-passed.json
      - data/audit
      - data/report-details.html
      - reports/lists
      - data/snapshot
      - models/encode
      - models/embed
      - models/pkgc
      - models/dram
      - models/fuse
    params:
      - release
    outs:
      - data/released
  link:
    cmd: python -P -m kgmill.tasks link
    deps:
      - .kgmill/fingerprints/link
      - data/released
    params:
      - link
    outs:
      - data/links
  infer:
    cmd: python -P -m kgmill.tasks infer
    deps:
      - .kgmill/fingerprints/infer
      - data/released
      - data/links
    params:
      - infer
    outs:
      - data/answers
plots:
  - metrics/plots/embed.json:
      x: epoch
      y: mrr
  - metrics/plots/calibration.json:
      x: predicted
      y: observed
  - metrics/plots/discovery.json:
      x: found
      y: precision
