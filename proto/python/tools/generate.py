"""Writes the package's generated modules. `make generate` runs it.

From openapi.yaml come models.py, errors.py and _routes.py. From each module of _async comes the one
of _sync, which is the same code without async and await.
"""

import keyword
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

PACKAGE = Path(__file__).resolve().parents[1] / "src" / "bulkhead"
OPENAPI = Path(__file__).resolve().parents[2] / "openapi.yaml"

Schema = dict[str, Any]

JSON = "application/json"
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
ZEROS = {"str": '""', "int": "0", "float": "0.0", "bool": "False"}
# An empty or false value of these fields means something other than their absence.
ABSENT_IS_NONE = {"Spec.allow", "SessionDefaults.no_terminal"}
MODEL_BASES = {"Result": "ResultBase"}
BUILTIN_ERRORS = {
    "file_exists": "FileExistsError",
    "file_not_found": "FileNotFoundError",
    "is_directory": "IsADirectoryError",
    "not_directory": "NotADirectoryError",
    "permission_denied": "PermissionError",
    "read_only": "PermissionError",
    "unreachable": "ConnectionError",
}
TO_SYNC = {
    r"\b(async|await) ": "",
    r"\bAsync(?=[A-Z])": "",
    r"\bAwaitable, ": "",
    r"\bAwaitable\[(\w+)\]": r"\1",
    r"\b__a(enter|exit|iter)__": r"__\1__",
    r"\ba(close|closing|read|iter_bytes)\b": r"\1",
    r"\basynccontextmanager\b": "contextmanager",
    r"\b(handle|enter)_async_": r"\1_",
    r"\bGenerator\[(\S+), None\]": r"Generator[\1, None, None]",
}


class Api:
    """The supervisor's part of openapi.yaml."""

    def __init__(self) -> None:
        document = yaml.load(OPENAPI.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.schemas: dict[str, Schema] = document["components"]["schemas"]
        self.operations: list[Schema] = [
            {"method": method.upper(), "path": path, **operation}
            for path, methods in document["paths"].items()
            for method, operation in methods.items()
            if "supervisor" in operation["tags"]
        ]
        self.requests = self._reachable([op.get("requestBody", {}).get("content", {}).get(JSON) for op in self.operations])
        self.replies = self._reachable([self.schemas["Error"], *(op["responses"] for op in self.operations)]) | {"Error"}

    def _reachable(self, roots: object) -> set[str]:
        found: set[str] = set()
        pending = [roots]
        while pending:
            for name in set(re.findall(r"#/components/schemas/(\w+)", str(pending.pop()))) - found:
                found.add(name)
                pending.append(self.schemas[name])
        return found

    def is_enum(self, name: str) -> bool:
        return "enum" in self.schemas.get(name, {})

    def type_of(self, schema: Schema, enums: str = "", objects: str = "") -> str:
        """Return a schema's annotation. `enums` and `objects` are the prefixes of such names."""
        if choices := schema.get("allOf") or schema.get("anyOf"):
            return self.type_of(choices[0], enums, objects)
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            return (enums if self.is_enum(name) else objects) + name
        if schema["type"] == "array":
            return f"list[{self.type_of(schema['items'], enums, objects)}]"
        if schema["type"] == "object":
            values = schema.get("additionalProperties")
            return f"dict[str, {self.type_of(values, enums, objects) if values else 'Any'}]"
        return "datetime" if schema.get("format") == "date-time" else SCALARS[schema["type"]]


def python_name(name: str) -> str:
    return name + "_" if keyword.iskeyword(name) else name


def docstring(text: str | None, indent: str = "    ") -> list[str]:
    if not text:
        return []
    text = text.replace("\\", "\\\\").replace('"', "'")
    return textwrap.wrap(f'"""{text}"""', 116, initial_indent=indent, subsequent_indent=indent, break_long_words=False)


def model_field(api: Api, model: str, name: str) -> str:
    """Declare a field of a reply. One that the wire leaves out gets its empty value, or None."""
    schema = api.schemas[model]["properties"][name]
    kind, declared = api.type_of(schema), python_name(name)
    if schema.get("nullable") or f"{model}.{name}" in ABSENT_IS_NONE:
        return f"{declared}: {kind} | None = None"
    if kind.startswith(("list[", "dict[")):
        return f"{declared}: {kind} = field(default_factory={kind[:4]})"
    if kind in ZEROS:
        return f"{declared}: {kind} = {ZEROS[kind]}"
    if name in api.schemas[model].get("required", []):
        return f"{declared}: {kind}"
    return f"{declared}: {kind} | None = None"


def models(api: Api) -> Iterator[str]:
    names = sorted(api.replies | {name for name in api.schemas if api.is_enum(name)})
    yield '"""The supervisor\'s replies. A later release may add values to each set of literals."""\n'
    yield "from __future__ import annotations\n"
    yield "from dataclasses import dataclass, field\nfrom datetime import datetime"
    yield "from typing import Any, Literal, TypeAlias\n\nfrom ._model import Model, ResultBase\n"
    for name in filter(api.is_enum, names):
        yield f"{name}: TypeAlias = str | Literal["
        yield from (f'    "{value}",' for value in api.schemas[name]["enum"])
        yield "]"
    for name in names:
        if not api.is_enum(name):
            yield f"\n\n@dataclass(frozen=True, kw_only=True)\nclass {name}({MODEL_BASES.get(name, 'Model')}):"
            yield from docstring(api.schemas[name].get("description"))
            yield ""
            for key, schema in api.schemas[name]["properties"].items():
                yield "    " + model_field(api, name, key)
                yield from docstring(schema.get("description"))


def errors(api: Api) -> Iterator[str]:
    classes = {code.title().replace("_", ""): code for code in api.schemas["Code"]["enum"]}
    yield '"""A class for each error code. A code from a later release is a plain BulkheadError."""\n'
    yield "from ._error import BulkheadError, CommandFailed, NotFound\n\n__all__ = ["
    yield from (f'    "{name}",' for name in sorted([*classes, "BulkheadError", "CommandFailed", "NotFound"]))
    yield "]"
    for name, code in classes.items():
        bases = ["NotFound" if code.endswith("_not_found") else "BulkheadError", BUILTIN_ERRORS.get(code)]
        yield f'\n\nclass {name}({", ".join(filter(None, bases))}):\n    code = "{code}"'


def route(api: Api, operation: Schema) -> Iterator[str]:
    parameters = operation.get("parameters", [])
    signature = [f"{p['name']}: str" for p in parameters if p["in"] == "path"]
    path = re.sub(r"\{(\w+)\}", r"{segment(\1)}", operation["path"])
    arguments = [f'"{operation["method"]}"', ("f" if signature else "") + f'"{path}"']

    success = next(reply for status, reply in operation["responses"].items() if status != "default")
    content = success.get("content", {})
    form = content.get(JSON) or content.get("application/x-ndjson")
    reply = api.type_of(form["schema"], "models.", "models.") if form else "None"
    arguments.append(f"reply={reply}")

    if body := operation.get("requestBody", {}).get("content", {}).get(JSON):
        signature.append(f"body: {api.type_of(body['schema'])}")
        arguments.append("body=body")
    elif media := next(iter(operation.get("requestBody", {}).get("content", {})), None):
        arguments.append(f'media="{media}"')
    if query := {p["name"]: api.type_of(p["schema"], "models.") for p in parameters if p["in"] == "query"}:
        signature += ["*", *(f"{python_name(name)}: {kind} | None = None" for name, kind in query.items())]
        arguments.append("query={" + ", ".join(f'"{name}": {python_name(name)}' for name in query) + "}")
    if operation.get("x-read-only"):
        arguments.append("repeatable=True")
    yield f"\n\ndef {operation['operationId']}({', '.join(signature)}) -> Request[{reply}]:"
    yield f"    return Request({', '.join(arguments)})"


def routes(api: Api) -> Iterator[str]:
    yield '"""A function for each route, and a class for each JSON body. A field that is None is not sent."""\n'
    yield "from __future__ import annotations\n\nfrom dataclasses import dataclass\nfrom datetime import datetime\n"
    yield "from . import models\nfrom ._request import Request, segment"
    for name in sorted(api.requests):
        if not api.is_enum(name):
            yield f"\n\n@dataclass(kw_only=True)\nclass {name}:"
            for key, schema in api.schemas[name]["properties"].items():
                yield f"    {python_name(key)}: {api.type_of(schema, 'models.')} | None = None"
    for operation in api.operations:
        yield from route(api, operation)


def to_sync(source: str) -> str:
    for pattern, replacement in TO_SYNC.items():
        source = re.sub(pattern, replacement, source)
    # A module that imported both Iterator and AsyncIterator now names it twice.
    return re.sub(r"(?<= import )[\w, ]+$", lambda names: ", ".join(dict.fromkeys(names[0].split(", "))), source, flags=re.M)


def generated() -> dict[Path, str]:
    """Return the text that each generated module should have."""
    api, header = Api(), "# Generated from {} by `make generate`. DO NOT EDIT.\n"
    modules = {
        PACKAGE / name: header.format("openapi.yaml") + "\n".join(write(api)) + "\n"
        for name, write in {"models.py": models, "errors.py": errors, "_routes.py": routes}.items()
    }
    for path in (PACKAGE / "_async").glob("*.py"):
        if path.name not in ("__init__.py", "runtime.py"):
            modules[PACKAGE / "_sync" / path.name] = header.format(f"_async/{path.name}") + to_sync(path.read_text())
    return modules


if __name__ == "__main__":
    for target, text in generated().items():
        target.write_text(text)
