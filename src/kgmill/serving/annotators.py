"""The names under which people answer. Each browser is offered its own, so that two people stay two people."""

from itertools import count
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import AfterValidator, BaseModel, StringConstraints

from kgmill.labels.store import default_annotator, person_key


def _not_blank(name: str) -> str:
    if not person_key(name):
        raise ValueError("the name is blank")
    return name


Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=100), AfterValidator(_not_blank)]
Note = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]
Identifier = Annotated[str, StringConstraints(max_length=20_000)]
"""An id, or the text of a literal."""

router = APIRouter()


class Presence(BaseModel):
    """A browser's sign of life, with the name that it answers under if it has one."""

    browser: Note
    name: Name | None = None


class Annotators:
    """The name that each browser uses or was offered."""

    def __init__(self, first_name: str | None) -> None:
        self._first_name = first_name or default_annotator()
        self._names: dict[str, str] = {}

    def name_for(self, presence: Presence) -> dict[str, str]:
        """Return the browser's name, or one that no other browser has, with a hint if the usual one is taken."""
        if presence.name:
            self._names[presence.browser] = presence.name
            return {"name": presence.name, "hint": ""}
        taken = {person_key(name) for browser, name in self._names.items() if browser != presence.browser}
        names = (self._first_name if number == 1 else f"{self._first_name} {number}" for number in count(1))
        name = self._names.setdefault(presence.browser, next(each for each in names if person_key(each) not in taken))
        hint = f"Another browser was offered “{self._first_name}”. If you have answered before, use the same name."
        return {"name": name, "hint": "" if name == self._first_name else hint}


@router.post("/api/presence", include_in_schema=False)
async def presence(request: Request, body: Presence) -> dict[str, str]:
    """Answer a page's check that the server is there. It runs in the event loop, so it needs no lock."""
    annotators: Annotators = request.app.state.annotators
    return annotators.name_for(body)
