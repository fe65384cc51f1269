"""Builds an image with the local `docker`, which must use the supervisor's engine."""

from __future__ import annotations

import hashlib

import anyio

from .translate import Build
from .values import ComposeError

_SHOWN_OUTPUT = 4000


async def build_image(build: Build) -> str:
    """Returns the image's name. It is the same for each run, so images do not pile up under new names."""
    image = "localhost/bulkhead-build:" + hashlib.sha256(repr(build).encode()).hexdigest()[:16]
    try:
        done = await anyio.run_process(["docker", "build", f"--tag={image}", *build.flags, build.context], check=False)
    except FileNotFoundError:
        raise ComposeError(f"cannot build {build.context}: docker is not installed; name a built image instead") from None
    if done.returncode != 0:
        output = (done.stdout + done.stderr).decode(errors="replace")[-_SHOWN_OUTPUT:]
        raise ComposeError(f"cannot build {build.context}:\n{output}")
    return image
