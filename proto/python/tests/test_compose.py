"""The translation of Compose files, which needs no supervisor."""

import platform
import re

import pytest

from bulkhead._compose.networks import Reach
from bulkhead._compose.source import open_source
from bulkhead._compose.translate import Build
from bulkhead._compose.values import ComposeError
from bulkhead._compose.variables import expand, parse_env_file


@pytest.fixture
def translate(tmp_path):
    def translate(text, **variables):
        (tmp_path / "compose.yaml").write_bytes(text.encode())
        return {service.name: service for service in open_source("compose.yaml", tmp_path).services(variables)}

    return translate


def test_a_service_keeps_its_settings(translate, tmp_path):
    (tmp_path / ".env").write_text("TAG=3.12\nFLAG=overridden\n")
    (tmp_path / "task.env").write_text("FROM_FILE=1\nVERSION=overridden\n")
    text = """\ufeff
x-common: &common {init: true, stop_grace_period: 1s, privileged: false, restart: no}
services:
  default:
    <<: *common
    image: python:${TAG}
    x-local: true
    command: sh -c 'echo $$HOME'
    user: 1000
    working_dir: /app
    env_file: [task.env, {path: absent.env, required: false}]
    environment: {VERSION: 3.10, DEBUG: no, MODE: 0755, FLAG: , UNSET_ANYWHERE: }
    labels: [team=red]
    mem_limit: 1.5gb
    shm_size: 256m
    deploy: {resources: {limits: {cpus: '0.5', pids: 64}}}
    healthcheck: {test: [CMD, test, -e, a b], interval: 5s}
    volumes: ["./data:/data:ro", {type: bind, source: /srv, target: /srv}, "own:/own", /anonymous]
    tmpfs: /scratch:size=1m
    x-bulkhead: {disk: 1g}
volumes:
  own:
"""
    service = translate(text.replace("\n", "\r\n"), FLAG="a: $b")["default"]
    assert (service.image, service.pull, service.user, service.working_dir) == ("python:3.12", "never", "1000", "/app")
    assert (service.entrypoint, service.command) == (None, ["sh", "-c", "echo $HOME"])
    assert service.env == {"FROM_FILE": "1", "VERSION": "3.10", "DEBUG": "no", "MODE": "0755", "FLAG": "a: $b"}
    assert service.labels == {"team": "red"}
    assert (service.memory, service.shm, service.disk) == (1536 << 20, 256 << 20, 1 << 30)
    assert (service.cpus, service.pids) == (0.5, 64)
    assert service.health_command == "test -e 'a b'"
    assert service.mounts == [f"{tmp_path}/data:/data:ro", "/srv:/srv"]
    assert service.tmpfs == {"/scratch": 1 << 20}


def test_the_default_service_comes_first(translate):
    assert list(translate("services: {a: {image: i}, default: {image: i}}")) == ["default", "a"]
    assert list(translate("services: {default: {image: i}, b: {image: i, x-default: true}}")) == ["b", "default"]


def test_services_reach_those_that_share_a_network(translate):
    services = translate("""
services:
  default: {image: i, networks: [default, inner]}
  web: {image: i, networks: {inner: {aliases: [shop.test]}}}
  mirrored: {image: i, x-bulkhead: {allow: [mirror.test]}}
  alone: {image: i, network_mode: none}
networks: {inner: {internal: true}}
""")
    inner = {"default": "default", "web": "web", "shop.test": "web"}
    assert services["default"].reach == Reach({**inner, "mirrored": "mirrored"}, ["*"])
    assert services["web"].reach == Reach(inner, [])
    assert services["mirrored"].reach == Reach({"default": "default", "mirrored": "mirrored"}, ["mirror.test"])
    assert services["alone"].reach == Reach({}, [])


@pytest.mark.parametrize(
    ("keys", "rest", "outside"),
    [("", "", None), ("network_mode: bridge", "", None), ("", "networks: {default: {internal: true}}", [])],
)
def test_a_lone_service_has_the_supervisors_network_unless_it_is_internal(translate, keys, rest, outside):
    assert translate(f"services: {{default: {{image: i, {keys}}}}}\n{rest}")["default"].reach == Reach({}, outside)


def test_all_keys_that_cannot_be_honoured_are_named_at_once(translate):
    with pytest.raises(ComposeError) as refusal:
        translate("""
secrets: {key: {file: key}}
networks: {default: {external: true}}
services:
  default:
    build: {context: ., ssh: [default]}
    privileged: true
    ports: ["80:80"]
    imgae: typo
    deploy: {resources: {reservations: {memory: 1g}}}
    networks: {default: {ipv4_address: 10.0.0.2}}
    volumes: [{type: bind, source: ., target: /a, bind: {propagation: shared}}]
    x-bulkhead: {alow: [a]}
""")
    named = re.sub(r" \(.*?\)", "", str(refusal.value)).partition("cannot honour ")[2].split("; ")
    own = "build.ssh privileged ports imgae deploy.resources.reservations networks.default.ipv4_address volumes.bind"
    keys = [*own.split(), "x-bulkhead.alow"]
    assert named == ["secrets", "networks.default.external", *(f"services.default.{key}" for key in keys)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("network_mode: host", "default.network_mode: Bulkhead cannot honour 'host'"),
        ("networks: [absent]", "default.networks.absent: is not among"),
        ("mem_limit: lots", "default.mem_limit: must be a size"),
        ("mem_limit: 1g, memswap_limit: 2g", "default.memswap_limit: Bulkhead cannot honour"),
        ("cpus: [1]", "default.cpus: must be one value"),
        ("platform: linux/mips", "default.platform: Bulkhead cannot honour"),
        ("expose: [53/udp]", "default.expose: Bulkhead cannot honour"),
        ('command: "echo \'"', "default.command: cannot be split"),
        ("working_dir: app", "default.working_dir: must be an absolute path"),
        ("env_file: absent.env", "absent.env does not exist"),
        ("user: '${ABSENT:?who}'", "default.user: the variable ABSENT must be set: who"),
        ("user: '${A'", "default.user: a ${ is not closed"),
        ("volumes: ['a:/a', 'a:/b']", "default.volumes: Bulkhead cannot honour the volume 'a'"),
        ("tmpfs: '/a:mode=1777'", "default.tmpfs: Bulkhead cannot honour the option"),
        ("healthcheck: {test: [curl]}", "default.healthcheck.test: must be NONE"),
        ("depends_on: [default]", "wait for each other: default"),
        ("depends_on: [absent]", "default.depends_on.absent: is not among"),
        ("depends_on: {default: {condition: service_completed_successfully}}", "condition: Bulkhead cannot honour"),
        ("entrypoint: a, depends_on: {default: {condition: service_healthy}}", "give default a healthcheck"),
    ],
)
def test_a_wrong_value_is_refused_with_its_key(translate, keys, message):
    with pytest.raises(ComposeError, match=re.escape(message)):
        translate(f"services: {{default: {{image: i, {keys}}}}}")


@pytest.mark.parametrize("text", ["", "[]", "services: [", "services: {a: {image: i}}", "services: {default: }"])
def test_a_malformed_file_is_named(translate, text):
    with pytest.raises(ComposeError, match=r"cannot use .*compose\.yaml"):
        translate(text)


def test_the_platform_of_this_machine_is_accepted(translate):
    assert translate(f"services: {{default: {{image: i, platform: linux/{platform.machine()}}}}}")


def test_an_image_is_recognised_after_inspect_has_made_a_path_of_it(tmp_path):
    for config in ("registry.test/team/task:1.0", str(tmp_path / "registry.test/team/task:1.0")):
        [service] = open_source(config, tmp_path).services({})
        assert (service.image, service.reach) == ("registry.test/team/task:1.0", Reach({}, []))
    with pytest.raises(ComposeError, match="no such file"):
        open_source("compose.yaml", tmp_path)


def test_a_dockerfile_is_built_in_its_directory(tmp_path):
    [service] = open_source("env/task.Dockerfile", tmp_path).services({})
    assert service.image == Build(f"{tmp_path}/env", (f"--file={tmp_path}/env/task.Dockerfile",))


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$A ${A}x $$A $ $1", "a ax $A $ $1"),
        ("${EMPTY:-d} ${EMPTY-d} ${NONE-d}", "d  d"),
        ("${A:+y} ${EMPTY:+y} ${EMPTY+y}", "y  y"),
        ("${NONE:-${A:-${NONE:?}}}/$NONE", "a/"),
    ],
)
def test_variables_expand(text, expanded):
    assert expand(text, {"A": "a", "EMPTY": ""}) == expanded


def test_an_env_file_is_read():
    text = "# note\n\nexport A=a b # note\nB='$A # kept'\nC=\"${A}\\n\\$A\"\nD=\nE=x#y\n"
    assert parse_env_file(text, {}) == {"A": "a b", "B": "$A # kept", "C": "a b\n$A", "D": "", "E": "x#y"}
    with pytest.raises(ComposeError, match="line 3"):
        parse_env_file("A=1\n\nnot a variable\n", {})
