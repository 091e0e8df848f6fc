#!/usr/bin/env bash
# Runs the tests with the lowest version of each package that pyproject.toml admits. Needs uv.
# The window's tests are left out, since they run on the wheels in the extension's zip.
# Usage: scripts/test_lowest.sh [PYTEST ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."

uv venv -q --clear --python 3.11 .venv-lowest
uv pip install -q --python .venv-lowest --resolution lowest-direct -e ".[train,test]"
OMP_NUM_THREADS=1 .venv-lowest/bin/python -m pytest -q -n 2 --ignore tests/window "$@"
