"""Makes mini-swe-agent's SWE-bench runner use Bulkhead.

That runner gives an instance's image only to its built-in environments, removes none of them, and records an
empty patch for an instance that failed. An empty patch is scored as the model's failure.
"""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

from ._environment import BulkheadEnvironment

_Mapping = dict[str, Any]


class _Instance(threading.local):
    """What is known of the instance that this thread works on."""

    environment: BulkheadEnvironment | None = None
    started = False


def adapt(runner: Any) -> None:
    """Replaces three functions of the module `minisweagent.run.benchmarks.swebench`."""
    prepare, process = runner.get_sb_environment, runner.process_instance
    current = _Instance()

    def get_environment(settings: _Mapping) -> BulkheadEnvironment:
        settings = dict(settings)
        # The stock configuration says docker.
        if (chosen := settings.pop("environment_class")) not in ("docker", f"{__package__}.BulkheadEnvironment"):
            raise ValueError(f"this runner uses Bulkhead; run `mini-extra swebench` for the environment {chosen}")
        current.environment = BulkheadEnvironment(**settings)
        return current.environment

    def get_sb_environment(config: _Mapping, instance: _Mapping) -> Any:
        settings = config.get("environment", {})
        labels = {**settings.get("labels", {}), "swebench.instance": instance["instance_id"]}
        image = runner.get_swebench_docker_image_name(instance)
        environment = prepare({**config, "environment": {**settings, "image": image, "labels": labels}}, instance)
        current.started = True
        return environment

    def process_instance(instance: _Mapping, output_dir: Path, *rest: Any) -> None:
        current.environment, current.started = None, False
        try:
            process(instance, output_dir, *rest)
        finally:
            _finish(runner, current, output_dir / "preds.json", instance["instance_id"])

    runner.get_environment = get_environment
    runner.get_sb_environment = get_sb_environment
    runner.process_instance = process_instance


def _finish(runner: Any, current: _Instance, predictions: Path, instance_id: str) -> None:
    """Drops the prediction of an instance that never had its chance, so that the next run tries it again."""
    environment = current.environment
    if environment is None or environment.fault is not None or not current.started:
        runner.remove_from_preds_file(predictions, instance_id)
    if environment is not None:
        environment.cleanup()
