"""The package offers all of the API, and all that it has ever promised."""

import ast
import inspect
import os
from collections import defaultdict

import generate
import pytest

import bulkhead
from bulkhead import _options, mini_swe_agent

API = generate.Api()
PROMISES = generate.OPENAPI.parents[1] / "internal/promise/python.txt"


@pytest.fixture(scope="module")
def used():
    """Map each name in _routes that the handwritten code uses to the keywords that it is given."""
    keywords = defaultdict(set)
    for path in [generate.PACKAGE / "_options.py", generate.PACKAGE / "_ownership.py", *generate.PACKAGE.glob("_async/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(func=ast.Attribute(value=ast.Name(id="routes"), attr=name)):
                    keywords[name] |= {keyword.arg.rstrip("_") for keyword in node.keywords if keyword.arg}
                case ast.Attribute(value=ast.Name(id="routes"), attr=name):
                    keywords[name] |= set()
    # These two get their keywords from a mapping.
    keywords["search_logs"] |= set(_options.log_query([], {}))
    keywords["replay_sandbox"] |= set(bulkhead.ReplayOptions.__annotations__)
    return dict(keywords)


def test_the_generated_modules_are_current():
    assert [path.name for path, text in generate.generated().items() if path.read_text() != text] == [], "run `make generate`"


def test_every_route_is_called(used):
    assert {operation["operationId"] for operation in API.operations} - set(used) == set()


def test_every_field_of_a_request_can_be_set(used):
    fields = {(name, field) for name in API.requests for field in API.schemas[name].get("properties", [])}
    # The supervisor sets this one, in the spec of a replay's sandbox.
    fields.discard(("Spec", "replay_of"))
    assert {(name, field) for name, field in fields if field not in used.get(name, [])} == set()


def test_every_query_parameter_can_be_set(used):
    """Routes of one kind share their parameters, though each heeds only some: one of them must send each."""
    sent = defaultdict(set)
    for operation in API.operations:
        query = frozenset(parameter["name"] for parameter in operation.get("parameters", []) if parameter["in"] == "query")
        sent[query] |= used.get(operation["operationId"], set())
    assert {name for query, names in sent.items() for name in query - names} == set()


def public_names():
    for name in bulkhead.__all__:
        yield f"bulkhead.{name}"
        value = getattr(bulkhead, name)
        if inspect.isclass(value):
            yield from members(f"bulkhead.{name}", value)
    for name in mini_swe_agent.__all__:
        yield from members(f"bulkhead.mini_swe_agent.{name}", getattr(mini_swe_agent, name))
    for name in API.replies:
        yield f"bulkhead.models.{name}"


def members(prefix, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("bulkhead")]
    if issubclass(cls, Exception):
        yield from (f"{prefix} is {base.__name__}" for base in cls.__bases__)
        ours = ours[:1]
    for base in ours:
        yield from (f"{prefix}.{name}" for name in inspect.get_annotations(base) if name[0] != "_")
        for name, member in vars(base).items():
            if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)):
                yield f"{prefix}.{name}"
            if inspect.isfunction(member) and (name[0] != "_" or (name == "__init__" and prefix.endswith("Client"))):
                yield from parameters(f"{prefix}.{name}", member)


def parameters(prefix, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        if parameter.kind is parameter.KEYWORD_ONLY:
            yield f"{prefix}(*, {parameter.name}{default})"
        elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD and position:
            yield f"{prefix}({position}: {parameter.name}{default})"


def test_promised_names():
    offered, promised = set(public_names()), set(PROMISES.read_text().splitlines())
    assert promised - offered == set(), "these were promised, and are gone or changed: put them back, and add beside them"
    if os.environ.get("BULKHEAD_PROMISE"):
        PROMISES.write_text("".join(f"{line}\n" for line in sorted(offered)))
    else:
        assert offered - promised == set(), "these are new: `BULKHEAD_PROMISE=add make python` promises them for good"
