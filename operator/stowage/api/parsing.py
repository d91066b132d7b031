"""Turns plain data into a typed record, with errors that name the field."""

import difflib
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from stowage.api.limits import MAX_DEPTH
from stowage.errors import InputError

T = TypeVar("T")

_LOCATED = re.compile(r"(.*) - at `(?:key` in `)?(\$[^ `]*)`", re.DOTALL)
_STEP = re.compile(r"\.(\w+)|\[(\d{1,9}|\.\.\.)\]")
_MOST_LISTED = 8
_TYPE_NAMES = re.compile(r"`([a-z]+(?: \| [a-z]+)*)`")
_TYPE_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
}
# JSON can write half of a surrogate pair, which is no character and cannot be encoded again.
HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")


class FieldError(InputError):
    """A bad value, and the keys and indices that lead to it."""

    def __init__(self, path: tuple[str | int, ...], problem: str) -> None:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        super().__init__(f"{where.lstrip('.')}: {problem}" if path else problem)
        self.path = path


def parse(data: object, type: type[T]) -> T:
    """As with kubectl, a null field counts as absent. Quoted numbers are read as numbers."""
    try:
        return msgspec.convert(_plain(data), type, strict=False)
    except msgspec.ValidationError as error:
        raise _explain(str(error), type) from error


def _plain(data: object, depth: int = 1) -> object:
    if isinstance(data, str):
        return _unicode(data)
    if not isinstance(data, Mapping | list):
        return data
    if depth > MAX_DEPTH:
        raise InputError(f"nested more than {MAX_DEPTH} levels deep")
    if isinstance(data, list):
        return [_plain(value, depth + 1) for value in data]
    return {_text(k): _plain(value, depth + 1) for k, value in data.items() if value is not None}


def _text(key: object) -> str:
    """YAML allows keys such as 8080; kubectl turns them into text."""
    return str(key).lower() if isinstance(key, bool) else _unicode(str(key))


def _unicode(text: str) -> str:
    if not text.isascii() and HALF_CHARACTER.search(text):
        raise InputError(f"{text[:40]!a} is not valid Unicode")
    return text


def _explain(message: str, root: type) -> FieldError:
    # A value that the message quotes may itself look like a path.
    located = _LOCATED.fullmatch(message)
    problem, where = located.groups() if located else (message, "")
    path: tuple[str | int, ...] = tuple(
        name or int(index) for name, index in _STEP.findall(where) if index != "..."
    )
    expected = _type_at(inspect.type_info(root), path)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        fields = [field.encode_name for field in getattr(expected, "fields", ())]
        listing = f"; use one of {', '.join(fields)}" * (0 < len(fields) <= _MOST_LISTED)
        hint = did_you_mean(unknown[1], fields) or listing
        return FieldError((*path, unknown[1]), f"unknown field{hint}")
    if isinstance(expected, inspect.LiteralType):
        problem += f"; use one of {', '.join(map(str, expected.values))}"
    problem = _TYPE_NAMES.sub(_in_words, problem) if problem.startswith("Expected") else problem
    return FieldError(path, problem[:1].lower() + problem[1:].replace("`", ""))


def _in_words(types: re.Match[str]) -> str:
    """Null is left out of a choice of types, since a null field counts as absent."""
    names = types[1].split(" | ")
    if names == ["float"] and types.string[: types.start()].endswith("got "):
        return "a decimal number"
    implied = {"null", "int"} if "float" in names else {"null"}
    return " or ".join(_TYPE_WORDS.get(n, n) for n in names if n not in implied) or "null"


def _type_at(node: Any, path: tuple[str | int, ...]) -> Any:
    while isinstance(node, inspect.Metadata | inspect.UnionType):
        node = node.type if isinstance(node, inspect.Metadata) else node.types[0]
    if not path:
        return node
    if isinstance(path[0], int):
        return _type_at(getattr(node, "item_type", None), path[1:])
    fields = {field.encode_name: field.type for field in getattr(node, "fields", ())}
    return _type_at(fields.get(path[0]), path[1:])


def did_you_mean(word: str, choices: list[str]) -> str:
    """A hint to append to an error, or nothing if no choice is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f"; did you mean {by_lower[close[0]]}?" if close else ""
