#!/usr/bin/env bash
# The command, installed from the packaged crates and from a git URL, runs `demo` and `check`.
set -euo pipefail
root=$PWD
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
export CARGO_TARGET_DIR=$root/target/install

cargo package --quiet --workspace --exclude sim-examples --exclude sim-tests --no-verify
cd "$away"
cp "$root/tests/programs/check/notes.py" .
patches=()
for archive in "$CARGO_TARGET_DIR"/package/*.crate; do
    tar -xf "$archive"
    folder=$(basename "$archive" .crate)
    [ -s "$folder/LICENSE-MIT" ]
    # Stands in for the registry, where the crates are not yet.
    patches+=(--config "patch.crates-io.${folder%-*}.path='$away/$folder'")
done
cargo install --quiet --debug --root packaged --path sim-mcp-cli-*/ "${patches[@]}"
cargo install --quiet --debug --root git --locked --git "file://$root" sim-mcp-cli

for source in packaged git; do
    "$source/bin/sim-mcp" demo | tail -n 3
    "$source/bin/sim-mcp" check server --seeds 5 -- python3 notes.py | tail -n 1
done
