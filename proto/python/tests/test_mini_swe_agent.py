"""The environment for mini-swe-agent on real sandboxes. Stand-ins take the place of that tool's exception and runner."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from conftest import eventually

from bulkhead.mini_swe_agent import BulkheadEnvironment, InfrastructureFault
from bulkhead.mini_swe_agent._batch import adapt

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class Submitted(Exception):
    pass


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, supervisor):
    monkeypatch.setenv("BULKHEAD_HOST", supervisor.address)
    monkeypatch.setitem(sys.modules, "minisweagent.exceptions", SimpleNamespace(Submitted=Submitted))


def kill(environment):
    subprocess.run(["docker", "kill", environment.sandbox.status().container], check=True, capture_output=True)
    eventually(lambda: environment.sandbox.status().restarts)


def test_a_task_is_solved_and_submitted(images, client, monkeypatch):
    monkeypatch.setenv("API_KEY", "hunter22")
    environment = BulkheadEnvironment(
        image=images.swebench,
        cwd="/testbed",
        interpreter=["bash", "-c"],
        env={"BASH_ENV": "/root/.bashrc", "TQDM_DISABLE": 1},
        forward_env=["API_KEY", "NOT_SET"],
        memory="64m",
        network="none",
    )

    def execute(command, **options):
        return environment.execute({"command": command}, **options)

    assert execute("python -m unittest")["returncode"] == 1
    execute("sed -i 's|return .*|return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2|' stats.py")
    assert execute("python -m unittest")["returncode"] == 0
    assert execute("pwd; echo $API_KEY >&2; echo $TQDM_DISABLE", cwd="/tmp")["output"] == "/tmp\nhunter22\n1\n"
    late = execute("echo so far; sleep 600", timeout=2)
    assert (late["output"], late["returncode"], late["extra"]["outcome"]) == ("so far\n", -1, "timed_out")
    assert "memory" in execute("python -c \"b'x' * (1 << 30)\"")["exception_info"]
    assert execute("echo \0")["returncode"] == -1

    assert execute(f"{SUBMIT}; false")["returncode"] == 1
    cut = execute(f"{SUBMIT}; seq 2000000")
    assert "dropped" in cut["exception_info"] and cut["output"].endswith("\n2000000\n")
    with pytest.raises(Submitted) as submitted:
        execute(f"{SUBMIT}; git diff; seq 300000")
    [message] = submitted.value.args
    assert (message["role"], message["extra"]["exit_status"]) == ("exit", "Submitted")
    submission = message["extra"]["submission"]
    assert submission.startswith("diff --git a/stats.py") and submission.endswith("\n300000\n")

    variables = environment.get_template_vars(task="fix it")
    assert (variables["system"], variables["node"], variables["task"]) == ("Linux", environment.sandbox.id, "fix it")
    assert "hunter22" not in json.dumps([environment.serialize(), variables])
    sandbox = client.get(environment.serialize()["info"]["sandbox"]["id"])
    environment.cleanup()
    assert sandbox.status().state == "deleted"


def test_dropping_the_environment_removes_its_sandbox(images, client):
    name = BulkheadEnvironment(image=images.busybox, cwd="/made/here", network="none").sandbox.name
    assert name not in {status.name for status in client.sandboxes()}


def test_a_wrong_configuration_is_refused_by_name():
    with pytest.raises(ValueError, match=r"cannot honour environment\.run_args"):
        BulkheadEnvironment(image="any", run_args=["--privileged"])
    with pytest.raises(ValueError, match=r"set environment\.image"):
        BulkheadEnvironment(cwd="/testbed")


def test_a_batch_records_no_prediction_for_an_instance_that_was_cut(images, client, tmp_path):
    predictions = {}

    def process_instance(instance, output_dir, config):
        try:
            environment = runner.get_sb_environment(config, instance)
            if instance["instance_id"] == "killed":
                kill(environment)
            outcome = environment.execute({"command": "echo patch"})["output"]
        except Exception as error:
            outcome = type(error)
        outcomes.append(outcome)
        predictions[instance["instance_id"]] = outcome

    outcomes = []
    runner = SimpleNamespace(
        process_instance=process_instance,
        get_sb_environment=lambda config, instance: runner.get_environment(config["environment"]),
        get_swebench_docker_image_name=lambda instance: instance["image_name"],
        remove_from_preds_file=lambda path, instance_id: predictions.pop(instance_id),
    )
    adapt(runner)
    settings = {"environment_class": "docker", "interpreter": ["sh", "-c"], "network": "none", "labels": {"run": "batch"}}
    for name, image in {"solved": images.busybox, "killed": images.busybox, "unstarted": "not an image"}.items():
        runner.process_instance({"instance_id": name, "image_name": image}, tmp_path, {"environment": settings})

    assert outcomes[:2] == ["patch\n", InfrastructureFault]
    assert predictions == {"solved": "patch\n"}
    statuses = client.sandboxes({"run": "batch"}, all=True)
    assert {status.spec.labels["swebench.instance"]: (status.state, status.fault) for status in statuses} == {
        "solved": ("deleted", "none"),
        "killed": ("deleted", "infrastructure"),
    }
