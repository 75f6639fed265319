"""Having the model judge triples: from the journal where it has answered before, and from the server otherwise."""

from collections.abc import Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from pathlib import Path

from filelock import FileLock

from kgmill.errors import KgmillError
from kgmill.labels.store import Triple
from kgmill.llm.client import Client, RefusedError
from kgmill.llm.journal import Exchange, Journal, question_hash
from kgmill.llm.replies import Reply
from kgmill.llm.settings import LlmSettings
from kgmill.runtime.progress import say, track, warn
from kgmill.runtime.wording import counted

MOST_FAILURES = 5
"""Asking stops once so many replies have held no verdict, if they are also the majority."""


def judge(prompts: Mapping[Triple, str], settings: LlmSettings, folder: Path, lock: Path) -> dict[Triple, float]:
    """Return the chance that the model gives each triple that it has ever judged, after asking the open questions.

    They are asked in their order while the budget lasts. `folder` holds the journal.
    """
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        journal = Journal(folder)
        if (questions := _open_questions(prompts, settings, journal)) and journal.spent < settings.budget:
            say(f"Asking {settings.model} at {settings.url} about {counted(len(questions), 'triple')}.")
            try:
                _Interview(settings, journal).hold(questions)
            except KgmillError as error:
                raise KgmillError(
                    f"The language model failed. {error}\n{_account(settings, journal)} Every answer so far is kept "
                    f"in {folder}. Run again to resume, or set llm.budget to 0 to go on with those alone."
                ) from None
            say(_account(settings, journal))
    if journal.spent >= settings.budget > 0 and (left := len(_open_questions(prompts, settings, journal))):
        unasked = counted(left, "triple")
        warn(f"llm.budget is spent, and {settings.model} was not asked about {unasked}. Raise it to go on.")

    verdicts = [(each, each.chance) for each in journal.exchanges if each.model == settings.model]
    by_question = {each.question: chance for each, chance in verdicts if chance is not None}
    # The answer to an earlier wording stands until there is one to today's.
    chances = {each.triple: chance for each, chance in verdicts if chance is not None}
    hashes = {triple: question_hash(prompt) for triple, prompt in prompts.items()}
    return chances | {triple: by_question[key] for triple, key in hashes.items() if key in by_question}


def _open_questions(prompts: Mapping[Triple, str], settings: LlmSettings, journal: Journal) -> dict[str, Triple]:
    """Return each prompt that the model has not answered, once, with its triple."""
    answered = {
        each.question
        for each in journal.exchanges
        if each.model == settings.model and (each.chance is not None or each.answer_tokens >= settings.answer_tokens)
    }
    return {prompt: triple for triple, prompt in prompts.items() if question_hash(prompt) not in answered}


def _account(settings: LlmSettings, journal: Journal) -> str:
    tokens = sum(each.tokens for each in journal.exchanges)
    used = f", for {tokens:,} tokens" if tokens else ""
    return f"This workspace has sent {journal.spent:,} of the {settings.budget:,} requests in llm.budget{used}."


class _Interview:
    """One run's questions, and how the model has done with them."""

    def __init__(self, settings: LlmSettings, journal: Journal) -> None:
        self._settings, self._journal, self._client = settings, journal, Client(settings, journal)
        self._verdicts = 0
        self._failures: list[str] = []
        self._refused: list[Exchange] = []

    def hold(self, questions: Mapping[str, Triple]) -> None:
        """Ask the questions, and raise an error if the server fails or the replies are mostly of no use."""
        with self._client.http, closing(self._replies(questions)) as replies:
            for reply in track(replies, "questions", len(questions)):
                if reply.chance is not None:
                    self._verdicts += 1
                elif len(self._failures) >= MOST_FAILURES and len(self._failures) > self._verdicts:
                    break
        # Refusals are about their questions only if the server took others. Else a mended server should get them.
        for exchange in self._refused if self._verdicts else ():
            self._journal.keep(exchange)
        if self._failures:
            failed = len(self._failures)
            summary = f"{failed:,} of {failed + self._verdicts:,} replies held no verdict. {self._failures[-1]}"
            is_proven = any(e.model == self._settings.model and e.chance is not None for e in self._journal.exchanges)
            if not is_proven or (failed >= MOST_FAILURES and failed > self._verdicts):
                raise KgmillError(summary)
            warn(summary)

    def _replies(self, questions: Mapping[str, Triple]) -> Generator[Reply, None, None]:
        """Yield the replies as they come. However this ends, those that are under way are awaited and kept."""
        waiting, running = iter(questions.items()), set[Future[Reply | None]]()
        with ThreadPoolExecutor(self._settings.parallel) as pool:
            try:
                while True:
                    # One goes at a time until one has worked, so that a wrong setting costs little.
                    room = (self._settings.parallel if self._verdicts else 1) - len(running)
                    if self._journal.spent < self._settings.budget:
                        running |= {pool.submit(self._ask, *question) for question in islice(waiting, room)}
                    if not running:
                        return
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from filter(None, (future.result() for future in done))
            finally:
                self._client.stopped.set()

    def _ask(self, prompt: str, triple: Triple) -> Reply | None:
        try:
            reply = self._client.ask(prompt)
        except RefusedError as error:
            self._refused.append(self._exchange(prompt, triple, reply := Reply("", None)))
            self._failures.append(str(error))
            return reply
        if reply:
            self._journal.keep(self._exchange(prompt, triple, reply))
            if reply.chance is None:
                self._failures.append(
                    f"The model said {reply.text!r} in place of Yes, No or Unsure. If it reasons before it answers, "
                    "raise llm.answer_tokens."
                )
        return reply

    def _exchange(self, prompt: str, triple: Triple, reply: Reply) -> Exchange:
        return Exchange(
            model=str(self._settings.model),
            question=question_hash(prompt),
            triple=triple,
            answer_tokens=self._settings.answer_tokens,
            **reply._asdict(),
        )
