"""The layout of a drawing of a few triples, such as a claim and the triples that its reason rests on."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Triple = tuple[str, str, str]

WIDTH = 440
"""In pixels at the drawing's natural size, which a phone shrinks by a quarter."""
NODE_WIDTH, NODE_HEIGHT, ROW_HEIGHT, MARGIN = 140, 38, 92, 4
LETTERS_IN_NODE, LETTERS_ON_EDGE = 19, 24
PARALLEL_GAP = 24
"""How far apart the labels of edges between the same two entities are."""
MOST_TRIPLES = 8


@dataclass(frozen=True)
class Node:
    """An entity's box, by its centre."""

    name: str
    lines: list[str]
    x: float
    y: float
    is_claimed: bool
    link: str


@dataclass(frozen=True)
class Edge:
    """A triple's arrow, with the centre of its label."""

    name: str
    lines: list[str]
    path: str
    x: float
    y: float
    is_claim: bool


@dataclass(frozen=True)
class Subgraph:
    """What the macro `subgraph` of `components.html` draws."""

    nodes: list[Node]
    edges: list[Edge]
    height: float
    text: str
    """The same triples in words, for those who cannot see the drawing."""
    left_out: int
    width: float = WIDTH
    node_width: float = NODE_WIDTH
    node_height: float = NODE_HEIGHT


def subgraph(
    claim: Triple | None, support: Sequence[Triple], names: Mapping[str, str], link: Callable[[str], str] | None = None
) -> Subgraph:
    """Lay out a claim along the top, and the supporting triples below it. `link` gives an entity's address."""
    distinct = list(dict.fromkeys([claim, *support] if claim else support))
    triples = distinct[:MOST_TRIPLES]
    places = _places(triples)
    between: defaultdict[tuple[str, ...], list[Triple]] = defaultdict(list)
    for triple in triples:
        between[tuple(sorted((triple[0], triple[2])))].append(triple)
    edges = []
    for (first, second), parallel in between.items():
        for number, triple in enumerate(parallel):
            lane = number if first == second else number - (len(parallel) - 1) / 2
            path, x, y = _route(places[first], places[second], lane, is_reversed=triple[0] != first)
            name = names.get(triple[1], triple[1])
            lines = _lines(name, LETTERS_ON_EDGE, 2 if len(parallel) == 1 else 1)
            edges.append(Edge(name, lines, path, x, y, triple == claim))
    nodes = []
    for entity, (x, y) in places.items():
        name = names.get(entity, entity)
        is_claimed = claim is not None and entity in (claim[0], claim[2])
        nodes.append(Node(name, _lines(name, LETTERS_IN_NODE, 2), x, y, is_claimed, link(entity) if link else ""))
    lowest = max([0, *(node.y + NODE_HEIGHT / 2 for node in nodes), *(edge.y + PARALLEL_GAP / 2 for edge in edges)])
    text = "; ".join(" ".join(names.get(part, part) for part in triple) for triple in triples)
    return Subgraph(nodes, edges, lowest + MARGIN, text, len(distinct) - len(triples))


def _places(triples: Sequence[Triple]) -> dict[str, tuple[float, float]]:
    """Place the first triple's entities at the top, and the others in two columns, each below the nearer one."""
    if not triples:
        return {}
    head, _, tail = triples[0]
    columns = [[head], [tail] if tail != head else []]
    pairs = [pair for first, _, second in triples for pair in ((first, second), (second, first))]
    waiting = [entity for entity in dict.fromkeys(first for first, _ in pairs) if entity not in (head, tail)]
    is_triangle = len(waiting) == 1 and {(head, waiting[0]), (tail, waiting[0])} <= set(pairs)
    while waiting:
        # An entity goes right below one that it is joined to if it can, and else into the shorter column.
        choices = [(entity, column) for entity in waiting for column in sorted(columns, key=len)]
        joined = [(entity, column) for entity, column in choices if column and (column[-1], entity) in pairs]
        entity, column = min(joined or choices, key=lambda choice: len(choice[1]))
        column.append(entity)
        waiting.remove(entity)
    top = MARGIN + NODE_HEIGHT / 2 + PARALLEL_GAP / 2
    sides = (MARGIN + NODE_WIDTH / 2, WIDTH - MARGIN - NODE_WIDTH / 2)
    places = {
        entity: (x, top + row * ROW_HEIGHT)
        for x, column in zip(sides, columns, strict=True)
        for row, entity in enumerate(column)
    }
    if is_triangle:
        places |= {entity: (WIDTH / 2, y) for entity, (_, y) in places.items() if y > top}
    return places


def _route(
    start: tuple[float, float], end: tuple[float, float], lane: float, is_reversed: bool
) -> tuple[str, float, float]:
    """Return the SVG path of an arrow between two boxes' borders, and the place of its label."""
    (x1, y1), (x2, y2) = start, end
    inwards = 1 if x1 <= WIDTH / 2 else -1
    if start == end:
        side, reach = x1 + inwards * NODE_WIDTH / 2, inwards * (30 + 12 * lane)
        path = f"M{side:.0f},{y1 - 9:.0f} c{reach:.0f},-12 {reach:.0f},30 0,18"
        return path, side + inwards * 78, y1 + lane * PARALLEL_GAP
    x, y = (x1 + x2) / 2, (y1 + y2) / 2 + lane * PARALLEL_GAP
    if x1 == x2:
        # An edge that skips a row goes round the box between.
        x += inwards * (NODE_WIDTH * 0.85 if abs(y1 - y2) > ROW_HEIGHT else lane * PARALLEL_GAP)
    bend = 2 * x - (x1 + x2) / 2, 2 * y - (y1 + y2) / 2
    ends = [_border(centre, bend) for centre in ((end, start) if is_reversed else (start, end))]
    control = [2 * middle - (first + second) / 2 for middle, first, second in zip((x, y), *ends, strict=True)]
    return "M{:.0f},{:.0f} Q{:.0f},{:.0f} {:.0f},{:.0f}".format(*ends[0], *control, *ends[1]), x, y


def _border(centre: tuple[float, float], towards: tuple[float, float]) -> tuple[float, float]:
    """Return the point at which a line from a box's centre leaves the box."""
    dx, dy = towards[0] - centre[0], towards[1] - centre[1]
    share = 1 / max(abs(dx) / (NODE_WIDTH / 2 + 2), abs(dy) / (NODE_HEIGHT / 2 + 2), 1)
    return centre[0] + dx * share, centre[1] + dy * share


def _lines(text: str, letters: int, most: int) -> list[str]:
    lines = textwrap.wrap(text[: letters * (most + 2)], letters)
    return lines if len(lines) <= most else [*lines[: most - 1], " ".join(lines[most - 1 :])[: letters - 1] + "…"]
