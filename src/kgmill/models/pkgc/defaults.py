"""What PKGC's null settings stand for. They follow the graph's language and size, and the kind of encoder."""

from typing import Any

import numpy as np

from kgmill.errors import KgmillError
from kgmill.models.pkgc.settings import ENGLISH_ENTAILMENT, MULTILINGUAL_ENTAILMENT, PkgcSettings
from kgmill.models.text.pretrained import entailment_labels
from kgmill.models.text.settings import default_encoder

POSITIVES_PER_STEP = 50
STEPS = (10, 1500)
"""Within these bounds, a plain encoder takes one step for every POSITIVES_PER_STEP true triples."""


def chosen_encoder(settings: PkgcSettings, english: bool) -> str:
    """Return the encoder that the settings name, or else the default for their prompt and the text's language."""
    if settings.encoder or settings.prompt in ("template", "concatenation"):
        return settings.encoder or default_encoder(english)
    return ENGLISH_ENTAILMENT if english else MULTILINGUAL_ENTAILMENT


def with_defaults(settings: PkgcSettings, encoder: str, config: Any, n_positives: int) -> PkgcSettings:
    """Return the settings with a value for each null, given the encoder's name and its configuration."""
    has_head = entailment_labels(config) is not None
    prompt = settings.prompt or ("entailment" if has_head else "template")
    if prompt == "entailment" and not has_head:
        raise KgmillError(
            f"pkgc.prompt is entailment, but {encoder!r} is not an entailment model: its config.json has no labels "
            "called entailment and contradiction. Set pkgc.encoder or pkgc.prompt to null."
        )
    defaults: dict[str, Any] = {"encoder": encoder, "prompt": prompt}
    if prompt == "entailment":
        defaults |= {"frozen_share": 0.5, "learning_rate": 3e-5, "steps": 0}
    else:
        steps = int(np.clip(n_positives / POSITIVES_PER_STEP, *STEPS))
        defaults |= {"frozen_share": 0.0, "learning_rate": 2e-4, "steps": steps}
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return settings.model_copy(update=unset)
