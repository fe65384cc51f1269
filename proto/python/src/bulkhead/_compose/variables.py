"""Expands $NAME and ${NAME:-DEFAULT} as Compose does, and reads files of variables."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .values import ComposeError, Value

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$(?:(?P<dollar>\$)|(?P<name>{_NAME})|\{{)")
_BRACED = re.compile(rf"({_NAME})(?:(:?)([-+?])(.*))?", re.DOTALL)
_ASSIGNMENT = re.compile(
    r"""\s*(?:export\s+)?(?P<key>[\w.-]+)[ \t]*=[ \t]*
        (?:'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*)"|(?P<bare>[^\n]*?))
        (?:[ \t]+\#[^\n]*)?[ \t]*(?:\n|\Z)
      |\s*(?:\#[^\n]*|\Z)""",
    re.VERBOSE,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\", "$": "$$"}


def expand_all(value: Value, variables: Mapping[str, str]) -> object:
    """Returns a copy in which each scalar is an expanded string. What a variable holds is never read as YAML."""
    if isinstance(value.raw, Mapping):
        return {str(key): expand_all(field, variables) for key, field in value.fields().items()}
    if isinstance(value.raw, list):
        return [expand_all(entry, variables) for entry in value.entries()]
    if isinstance(value.raw, bool):
        return str(value.raw).lower()
    try:
        return None if value.raw is None else expand(str(value.raw), variables)
    except ComposeError as error:
        raise value.error(str(error)) from None


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Expands one string. A variable that is not set is empty."""
    parts, start = [], 0
    while match := _REFERENCE.search(text, start):
        parts.append(text[start : match.start()])
        start = match.end()
        if match["dollar"] or match["name"]:
            parts.append(match["dollar"] or variables.get(match["name"], ""))
        else:
            end = _closing_brace(text, start)
            parts.append(_expand_braced(text[start:end], variables))
            start = end + 1
    return "".join(parts) + text[start:]


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for index in range(start, len(text)):
        depth += {"{": 1, "}": -1}.get(text[index], 0)
        if depth == 0:
            return index
    raise ComposeError("a ${ is not closed; write $$ for a dollar sign")


def _expand_braced(inner: str, variables: Mapping[str, str]) -> str:
    if not (match := _BRACED.fullmatch(inner)):
        raise ComposeError(f"cannot expand ${{{inner}}}; write $$ for a dollar sign")
    name, colon, operator, word = match.groups()
    value = variables.get(name, "")
    is_set = bool(value) if colon else name in variables
    if operator == "+":
        return expand(word, variables) if is_set else ""
    if is_set or not operator:
        return value
    if operator == "?":
        raise ComposeError(f"the variable {name} must be set: {expand(word, variables)}")
    return expand(word, variables)


def parse_env_file(text: str, variables: Mapping[str, str]) -> dict[str, str]:
    """Reads lines of KEY=VALUE. A value may be quoted, and may use the variables before it."""
    found: dict[str, str] = {}
    start = 0
    while start < len(text):
        if not (match := _ASSIGNMENT.match(text, start)):
            line = text.count("\n", 0, len(text) - len(text[start:].lstrip())) + 1
            raise ComposeError(f"line {line} is not KEY=VALUE")
        start = match.end()
        if match["single"] is not None:
            found[match["key"]] = match["single"]
        elif match["key"]:
            quoted = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), match["double"] or "")
            found[match["key"]] = expand(match["bare"] or quoted, {**found, **variables})
    return found
