"""What needs no supervisor: reading what people write, and what a later release may send."""

import os
import pickle
from datetime import datetime, timedelta, timezone

import pytest

import bulkhead
from bulkhead import _error, _units, models


def test_a_later_release_may_add_fields_and_outcomes():
    result = bulkhead.Result.from_json({"id": "a", "outcome": "evicted", "usage": {"gpu_ms": 1}, "limits_hit": None, "new": 2})
    assert (result.outcome, result.ok, result.limits_hit, result.raw["new"]) == ("evicted", False, [], 2)


@pytest.mark.parametrize(("code", "kind"), [("file_not_found", bulkhead.FileNotFound), ("out_of_gpus", bulkhead.BulkheadError)])
def test_an_error_keeps_its_code_and_hint_between_processes(code, kind):
    error = pickle.loads(pickle.dumps(_error.error_from(models.Error(code=code, message="cannot", hint="try"))))
    assert (type(error), error.code, str(error)) == (kind, code, "cannot\nhint: try")


@pytest.mark.parametrize(("fraction", "microseconds"), [("", 0), (".5", 500_000), (".123456789", 123_456)])
def test_times(fraction, microseconds):
    log = models.LogInfo.from_json({"name": "agent.log", "modified_at": f"2026-03-01T14:02:03{fraction}Z"})
    assert log.modified_at == datetime(2026, 3, 1, 14, 2, 3, microseconds, timezone.utc)


def test_sizes_and_durations():
    assert [_units.size_bytes(size) for size in ["2g", " 1.5 GiB ", "512MB", "10", 7]] == [2 << 30, 3 << 29, 512 << 20, 10, 7]
    durations = ["1h 30m", "250ms", "90", 1.1, 1e-5, timedelta(days=1)]
    assert [_units.millis(duration) for duration in durations] == [5_400_000, 250, 90_000, 1100, 1, 86_400_000]


@pytest.mark.parametrize("text", ["", "much", "-1m", "2x", "1..5"])
def test_a_bad_size_or_duration_is_named(text):
    for read in (_units.size_bytes, _units.millis):
        with pytest.raises(bulkhead.InvalidRequest, match=repr(text)):
            read(text)


@pytest.mark.parametrize(
    ("host", "address"),
    [(" /a b.sock\n", "unix:///a b.sock"), ("localhost:7", "http://localhost:7"), ("https://[::1]:8/", "https://[::1]:8")],
)
def test_addresses(host, address):
    assert bulkhead.Client(host).address == address


@pytest.mark.parametrize("host", ["localhost", "unix://", "ftp://localhost:1", "http://localhost/v1", "localhost:port"])
def test_a_bad_address_is_refused(host):
    with pytest.raises(bulkhead.InvalidRequest, match="as an address"):
        bulkhead.Client(host)


def test_only_a_socket_of_the_users_own_is_preferred(tmp_path, monkeypatch):
    own = tmp_path / "bulkhead/bulkhead.sock"
    own.parent.mkdir()
    own.touch()
    user = os.getuid() or 1234
    os.chown(own, user, -1)
    monkeypatch.delenv("BULKHEAD_HOST", raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setattr(os, "getuid", lambda: user)
    assert bulkhead.Client().address == f"unix://{own}"
    monkeypatch.setattr(os, "getuid", lambda: user + 1)
    assert bulkhead.Client().address == "unix:///run/bulkhead/bulkhead.sock"


def test_a_supervisor_that_is_not_there(tmp_path):
    with pytest.raises(bulkhead.Unreachable, match=r"absent\.sock") as raised:
        bulkhead.Client(f"{tmp_path}/absent.sock", retry_for=0.05).health()
    assert "bulkhead-supervisor" in raised.value.hint
