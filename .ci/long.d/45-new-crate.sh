#!/usr/bin/env bash
# A new crate that depends on the last commit by git URL finds a lost update, under both test
# runners, and the command that it prints replays the failure.
set -euo pipefail
root=$PWD
crate=$(mktemp -d)
trap 'rm -rf "$crate"' EXIT
export CARGO_TARGET_DIR=$root/target/new-crate

cargo init --quiet --lib --vcs none --name bank "$crate"
cat >>"$crate/Cargo.toml" <<TOML

[dev-dependencies]
sim-core = { git = "file://$root", rev = "$(git rev-parse HEAD)" }
TOML
cd "$crate"
cat >src/lib.rs <<'RUST'
use std::cell::Cell;

pub async fn deposit(balance: &Cell<u32>, audit: impl Future) {
    let before = balance.get();
    audit.await;
    balance.set(before + 1);
}
RUST
mkdir tests
cat >tests/deposits.rs <<'RUST'
use sim_core::{spawn, yield_now};
use std::{cell::Cell, rc::Rc};

#[sim_core::test]
async fn no_update_is_lost() {
    let balance = Rc::new(Cell::new(0));
    let shared = balance.clone();
    let other = spawn(async move { bank::deposit(&shared, yield_now()).await });
    // In the calm run this is long enough for the other deposit to finish.
    yield_now().await;
    yield_now().await;
    bank::deposit(&balance, yield_now()).await;
    other.await.unwrap();
    assert_eq!(balance.get(), 2, "an update was lost");
}
RUST

miss() { cat output; echo "miss: $1"; exit 1; }
loses_update() { ! "$@" >output 2>&1 && grep -q 'an update was lost' output; }

SIM_SEED=0 cargo test >output 2>&1 || miss "the calm run should pass"
for runner in "test" "nextest run"; do
    rm -rf tests/regressions
    # shellcheck disable=SC2086
    loses_update cargo $runner || miss "cargo $runner did not find the lost update"
    [ -s tests/regressions/deposits/no_update_is_lost.toml ] || miss "the case was not saved"
    replay=$(grep -m1 -o 'SIM_SEED=.*' output) || miss "no replay command was printed"

    # The seed alone must do it.
    rm -r tests/regressions
    loses_update bash -c "$replay" || miss "$replay did not replay it"
    grep -q 'trace of seed' output || miss "$replay printed no trace"
    echo "cargo $runner found it; replayed by $replay"
done
