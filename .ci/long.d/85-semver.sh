#!/usr/bin/env bash
# Programs written against the released libraries still compile: no public item is gone or changed.
set -euo pipefail
released=70bf7f1
tools=${SIM_TEST_RUNTIMES:-$PWD/target/runtimes}/cargo-semver-checks

git cat-file -e "$released^{commit}" || { echo "this clone lacks $released: fetch its history"; exit 1; }
# The tool reads rustdoc's JSON, whose format changes, so a newer Rust may need a newer version.
# It is built unoptimized, because it has some 400 dependencies and runs once.
[ -x "$tools/bin/cargo-semver-checks" ] ||
    cargo install --quiet --debug --locked --root "$tools" cargo-semver-checks@0.51.0 \
        --config 'profile.dev.package."*".opt-level=0'

# Without `--release-type`, raising the version would excuse every break.
"$tools/bin/cargo-semver-checks" semver-checks --baseline-rev "$released" --release-type minor \
    -p sim-core -p sim-net -p sim-guest -p sim-tokio -p sim-mcp
