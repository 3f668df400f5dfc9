#!/usr/bin/env bash
# Usage: run.sh PYTHON PYTEST_ARGUMENT...
# Installs the pinned agents, then runs pytest with loopback only, an empty environment and a scratch home.
set -euo pipefail
python=$1
shift
for program in unshare ip bwrap; do
  command -v $program >/dev/null || {
    echo "These tests need Linux with util-linux, iproute2 and bubblewrap. \`$program\` is missing." >&2
    exit 2
  }
done
agents=$("$python" "$(dirname "$0")/install.py")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/home"
namespaces=(--net)
[ "$(id -u)" = 0 ] || namespaces+=(--map-root-user)
unshare "${namespaces[@]}" bash -c 'ip link set lo up && exec "$@"' _ \
  env -i HOME="$scratch/home" PATH="$agents:/usr/bin:/bin" LANG=C.UTF-8 APEX_TEST_AGENTS="$agents" \
  "$python" -m pytest --basetemp "$scratch/tests" "$@"
