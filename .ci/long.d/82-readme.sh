#!/usr/bin/env bash
# The README's commands that name a published program, run as printed, each give their finding.
set -euo pipefail
root=$PWD
tools=${SIM_TEST_RUNTIMES:-$root/target/runtimes}/uv
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT

# With a test among the targets, this shares its build with the other steps.
cargo build --quiet --release --workspace --bins --test command
[ -x "$tools/bin/uvx" ] || { python3 -m venv "$tools" && "$tools/bin/pip" install --quiet uv; }
export PATH=${CARGO_TARGET_DIR:-$root/target}/release:$tools/bin:$PATH UV_CACHE_DIR=$tools/cache
cd "$away"

finds() {
    local command
    command=$(grep -m1 "^sim-mcp .*$1@" "$root/README.md")
    bash -c "$command" >output || true
    grep "^FAILED *$2" output || { cat output; echo "miss: $command"; exit 1; }
}

finds server-memory 'serial-order (server)'
finds mcp-proxy 'call-completes (proxy)'
[ "$(uname -sm)" != "Linux x86_64" ] || finds mcp-grafana 'api-timeout (server)'
