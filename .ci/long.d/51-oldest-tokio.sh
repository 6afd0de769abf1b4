#!/usr/bin/env bash
# sim-tokio's tests on the oldest tokio that it allows. rmcp needs a newer one, so they run in a copy
# of the workspace that leaves out the crates which use it.
set -euo pipefail
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
copy="$CARGO_TARGET_DIR/oldest-tokio"
rm -rf "$copy"
mkdir -p "$copy"
cp -pr Cargo.lock sim-core sim-net "$copy"
sed -E '/^    "(sim-mcp|examples|tests)/d' Cargo.toml > "$copy/Cargo.toml"
cd "$copy"
cargo update -p tokio --precise 1.47.1
cargo test -p sim-tokio --tests
