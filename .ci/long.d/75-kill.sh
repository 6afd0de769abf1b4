#!/usr/bin/env bash
# A sweep that is killed at any moment, or finds the disk full, leaves its regression file whole.
set -euo pipefail
# With a test among the targets, this shares its build with the other steps.
cargo build --quiet --release --workspace --bins --test command
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
file=$folder/sampling-race.cases.toml
sweep=("${CARGO_TARGET_DIR:-target}/release/sim-mcp" run examples/scenarios/sampling-race.toml
    --seeds 8 --regressions "$folder")
before=$'# Mine.\nformat = 1'

echo "$before" >"$file"
"${sweep[@]}" >/dev/null || true
after=$(<"$file")
[ "$after" != "$before" ]

for milliseconds in $(seq -w 5 5 500); do
    echo "$before" >"$file"
    timeout --foreground -s KILL "0.$milliseconds" "${sweep[@]}" >/dev/null || true
    [[ $(<"$file") == "$before" || $(<"$file") == "$after" ]]
done

# A limit on the size of files stands in for the full disk.
echo "$before" >"$file"
said=$(trap '' XFSZ && ulimit -f 0 && "${sweep[@]}" || echo "status $?")
[[ $said == *unsaved*"status 1" && $(<"$file") == "$before" ]]
