"""The package installs outside the checkout, and runs a command."""

import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
USE = """
import sys, bulkhead
with bulkhead.Client() as client:
    print(bulkhead.__file__, client.get(sys.argv[1]).exec("echo installed").stdout, end="")
"""


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def wheel(directory):
    """`make dist` builds the wheel from the sdist, so this checks both."""
    run("make", "-C", PROJECT.parents[1], "python-dist", f"DIST={directory}", f"PYTHON={sys.executable}")
    [path] = directory.glob("bulkhead-*.whl")
    return path


def git_url(directory):
    shutil.copytree(PROJECT, directory / "proto/python", ignore=shutil.ignore_patterns("__pycache__"))
    run("git", "init", "--quiet", cwd=directory)
    run("git", "add", ".", cwd=directory)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Test", cwd=directory)
    return f"git+file://{directory}#subdirectory=proto/python"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_install(source, supervisor, box, tmp_path):
    site = tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, source(tmp_path / "source"))
    printed = run(sys.executable, "-c", USE, box.name, cwd=tmp_path, env={**supervisor.env, "PYTHONPATH": str(site)})
    assert printed == f"{site}/bulkhead/__init__.py installed\n"
    assert (site / "bulkhead/py.typed").exists()
    [provider] = next(distributions(path=[str(site)])).entry_points.select(group="inspect_ai", name="bulkhead")
    assert (site / f"{provider.module.replace('.', '/')}.py").exists()
