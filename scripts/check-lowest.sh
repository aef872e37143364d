#!/usr/bin/env bash
# Install the lowest versions that pyproject.toml admits in DIRECTORY, and run pytest there.
# An environment that is already in DIRECTORY is brought up to date.
# Usage: scripts/check-lowest.sh DIRECTORY [pytest's arguments]
set -euo pipefail
if [ $# -eq 0 ]; then
    echo "Usage: $0 DIRECTORY [pytest's arguments]" >&2
    exit 2
fi
environment=$(realpath "$1")
shift
cd "$(dirname "$0")/.."

if [ ! -x "$environment/bin/uv" ]; then
    "${PYTHON:-python3}" -m venv "$environment"
    "$environment/bin/pip" install --quiet uv
fi
uv() { "$environment/bin/uv" pip "$@" --quiet --python "$environment/bin/python"; }

# Direct requirements at their lowest, and indirect ones at the newest that fits, as pip would choose.
uv compile pyproject.toml --extra cluster --extra fashionista --resolution lowest-direct \
    >"$environment/lowest.txt"
uv install --constraints "$environment/lowest.txt" --editable '.[dev]'
exec "$environment/bin/python" -m pytest "$@"
