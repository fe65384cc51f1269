#!/bin/sh
# Usage: environment.sh DIR
# Installs the oldest Python that the package supports, with its dependencies and the tools that check it.
set -eu
packages="httpx pytest pytest-xdist pyyaml ruff=0.16 mypy=1.20 hatchling pip"
rm -rf "$1"
if command -v micromamba >/dev/null; then
	echo "== installing Python and its tools from conda-forge into $1" >&2
	micromamba create --yes --quiet --prefix "$1" --channel conda-forge python=3.10 python-build $packages
else
	echo "== installing Python's tools with pip into $1" >&2
	python3 -m venv "$1"
	"$1/bin/python" -m pip install --quiet build $(echo "$packages" | sed -E 's/=([0-9.]+)/~=\1.0/g')
fi
touch "$1/.complete"
