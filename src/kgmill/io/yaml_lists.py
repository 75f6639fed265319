"""Adding to and removing from a list in a section of YAML text, so that its comments and layout stay as they are.

Writing the document back through the YAML library would change its indentation, quotes and nulls. So the text is
edited in place, and is read again to prove that only the list has changed.
"""

import io
import re
from collections.abc import Callable, Collection
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode


def with_item(text: str, section: str, key: str, item: object, comment: str) -> str:
    """Return the text with an item at the end of the list `section.key`. Raise ValueError if that cannot be done."""
    written = _in_one_line(item)
    newline = "\r\n" if "\r\n" in text else "\n"
    line = f"- {written}  # {''.join(c if c.isprintable() else ' ' for c in comment)}"

    def after_line(source: str, index: int, *lines: str) -> str:
        end = _line_end(source, index)
        return source[:end] + "".join(newline + each for each in lines) + source[end:]

    heading, body = _entry(YAML().compose(text), section)
    name, values = _entry(body, key)
    if heading is None:
        edited = text + newline.join(["", f"{section}:", f"  {key}:", f"    {line}", ""])
    elif name is None and isinstance(body, MappingNode) and body.flow_style:
        start = body.start_mark.index + 1
        edited = f"{text[:start]}{key}: [{written}]{', ' if body.value else ''}{text[start:]}"
    elif name is None:
        indent = " " * (body.start_mark.column if isinstance(body, MappingNode) else heading.start_mark.column + 2)
        edited = after_line(_without_null(text, body), heading.end_mark.index, f"{indent}{key}:", f"{indent}  {line}")
    elif isinstance(values, SequenceNode) and not values.flow_style:
        dash = text.rfind("-", 0, values.value[0].start_mark.index)
        column = dash - text.rfind("\n", 0, values.value[0].start_mark.index) - 1
        edited = after_line(text, _end_of(values), " " * column + line)
    elif isinstance(values, SequenceNode) and (values.value or body.flow_style):
        end = _end_of(values.value[-1]) if values.value else values.start_mark.index + 1
        edited = f"{text[:end]}{', ' if values.value else ''}{written}{text[end:]}"
    elif isinstance(values, ScalarNode) and not str(values.tag).endswith("null"):
        start, end = values.start_mark.index, values.end_mark.index
        edited = f"{text[:start]}[{text[start:end]}, {written}]{text[end:]}"
    else:
        edited = after_line(_without_null(text, values), name.end_mark.index, " " * (name.start_mark.column + 2) + line)
    return _proven(text, edited, section, key, lambda items: [*items, item], f"add {written} to")


def without_items(text: str, section: str, key: str, places: Collection[int]) -> str:
    """Return the text without the items at these places in the list `section.key`."""
    if not places:
        return text
    edited = text
    _, values = _entry(_entry(YAML().compose(text), section)[1], key)
    items = values.value if isinstance(values, SequenceNode) else [values] if values else []
    for place in sorted((place for place in places if place < len(items)), reverse=True):
        start, end = items[place].start_mark.index, _end_of(items[place])
        if isinstance(values, SequenceNode) and not values.flow_style:
            start, end = len(edited[: edited.rfind("\n", 0, start)].removesuffix("\r")), _line_end(edited, end)
        elif comma := re.match(r"\s*, *", edited[end:]):
            end += comma.end()
        elif comma := re.search(r", *\Z", edited[:start]):
            start = comma.start()
        edited = edited[:start] + edited[end:]

    def remaining(before: list[Any]) -> list[Any]:
        return [item for place, item in enumerate(before) if place not in places]

    return _proven(text, edited, section, key, remaining, "remove it from")


def _proven(text: str, edited: str, section: str, key: str, change: Callable[[list[Any]], list[Any]], job: str) -> str:
    """Return the edited text if it differs from the original in just that change to the list."""

    def parts(source: str) -> tuple[object, object, list[Any]]:
        content = dict(YAML(typ="safe").load(source) or {})
        own = dict(content.pop(section, None) or {})
        items = own.pop(key, None) or []
        return content, own, items if isinstance(items, list) else [items]

    content, own, items = parts(text)
    try:
        if parts(edited) == (content, own, change(items)):
            return edited
    except (YAMLError, TypeError, ValueError):
        pass
    raise ValueError(f"kgmill cannot edit {section}.{key} as it is written. Please {job} that list yourself.")


def _entry(mapping: Any, key: str) -> tuple[Any, Any]:
    """Return the nodes of a mapping's key and value, or two Nones."""
    entries = mapping.value if isinstance(mapping, MappingNode) else []
    return next(((name, value) for name, value in entries if name.value == key), (None, None))


def _end_of(node: Any) -> int:
    """Return where a node's own text ends. The parser ends a block only at the next token, past any comments."""
    while not isinstance(node, ScalarNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _line_end(text: str, index: int) -> int:
    return index + len(re.split(r"[\r\n]", text[index:], maxsplit=1)[0])


def _without_null(text: str, node: Any) -> str:
    """Return the text without a value that is written as `null` or `[]`."""
    if isinstance(node, MappingNode) or node.value == "":
        return text
    return text[: node.start_mark.index].rstrip(" ") + text[node.end_mark.index :]


def _in_one_line(item: object) -> str:
    yaml, written = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 2**30
    yaml.dump([item], written)
    return written.getvalue().strip()[1:-1]
