"""The models' opinions that `complete` and `suspects` weigh. This is no stage, so a model that is off costs nothing."""

from typing import TYPE_CHECKING, Literal

from kgmill.llm.settings import LlmSettings
from kgmill.runtime.progress import say

from . import paths
from .stage import is_experiment, load

if TYPE_CHECKING:
    import pyarrow as pa

    from kgmill.learning.opinions import Opinions


def gather_opinions(rows: "pa.Table", kind: Literal["candidates", "suspects"]) -> "Opinions":
    """Return the imported verdicts, and the language model's if it is on, after asking it about the top rows.

    These are chosen by their label-free score, so labelling them leads to no new request.
    """
    from kgmill.labels.model_verdicts import model_chances

    opinions, settings = model_chances(paths.LABELS), load(LlmSettings)
    if not settings.url or not settings.model:
        return opinions

    from kgmill.llm.judging import judge
    from kgmill.llm.prompts import top_prompts

    if is_experiment():
        # It may run in a copy of the workspace, where neither the answers nor their count would be kept.
        say("An experiment asks the language model nothing, and uses the answers that it has already given.")
        settings = settings.model_copy(update={"budget": 0})
    score, count = ("score", settings.candidates) if kind == "candidates" else ("suspicion", settings.suspects)
    chances = judge(top_prompts(rows, score, count, paths.GRAPH), settings, paths.LLM_JOURNAL, paths.LLM_LOCK)
    model = str(settings.model)
    return opinions | {model: opinions.get(model, {}) | chances}


def opinion_sources() -> list[str]:
    """Return the outside files of a stage that weighs verdicts.

    An experiment's fingerprint differs, so that DVC never gives a real run the result for which nothing was asked.
    """
    # DVC hashes dependencies after a run, and would miss a label stored during it.
    return [str(paths.LABELS), *([str(paths.PARAMS)] if is_experiment() and load(LlmSettings).url else [])]
