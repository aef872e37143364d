#!/usr/bin/env bash
# Install lcapose from a built wheel, or from this repository's git URL, in a new environment
# outside the checkout. Then predict and run a tiny workflow there.
# Usage: scripts/check-install.sh wheel|git   (after `make setup`)
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ "${1:-}" = git ]; then
    package="git+file://$checkout"
else
    "$checkout/.venv/bin/python" -m build --wheel --outdir "$scratch" "$checkout" >/dev/null
    package=$(echo "$scratch"/*.whl)
fi
cd "$scratch"
"$checkout/.venv/bin/python" -m venv env
env/bin/pip install --quiet --constraint "$checkout/constraints.txt" "$package"

env/bin/lcapose run --cores 2 --quiet all --configfile "$checkout/tests/fixtures/tiny.yaml" >/dev/null
test -s results/report.html
env/bin/lcapose predict --model full-body --output poses.json results/drawn/figures
grep -q '"score"' poses.json
echo "lcapose works when installed from $package"
