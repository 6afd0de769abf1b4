//! Workloads as data, and their strategies.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::json;
use sim_mcp::workload::{Action, Ingredient, Mix, Step, Workload};

const SECOND: Duration = Duration::from_secs(1);

fn trees<S: Strategy>(strategy: S) -> Vec<S::Tree> {
    let mut runner = TestRunner::deterministic();
    (0..400).map(|_| strategy.new_tree(&mut runner).unwrap()).collect()
}

fn draws(strategy: impl Strategy<Value = Workload>) -> Vec<Workload> {
    trees(strategy).iter().map(ValueTree::current).collect()
}

/// Every drawn workload that `fails`, shrunk as proptest does it.
fn shrunk(strategy: impl Strategy<Value = Workload>, fails: fn(&Workload) -> bool) -> Vec<String> {
    let failing = trees(strategy).into_iter().filter(|tree| fails(&tree.current()));
    let shrunk = failing.map(|mut tree| {
        let mut runs = 0;
        while if fails(&tree.current()) { tree.simplify() } else { tree.complicate() } {
            runs += 1;
        }
        assert!(runs < 250, "{runs} runs");
        format!("{:?}", tree.current())
    });
    shrunk.collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn a_workload_reads_as_people_write_it() {
    let written = json!({"cancels": true, "ids": [0, ""], "steps": [
        {"do": {"slow": "1m 30s"}, "overlap": true, "timeout": "2m", "cancel": "1s"},
        {"client": 2, "do": {"request": {"method": "ping"}}},
    ]});
    let workload: Workload = serde_json::from_value(written.clone()).unwrap();
    let slow = Step::from(Action::Slow(90 * SECOND)).overlap().timeout(120 * SECOND).cancel(SECOND);
    assert_eq!(workload.steps[0], slow);
    assert_eq!(json!(workload), written);
    assert_eq!(
        format!("{workload:?}"),
        "[Slow(90s) (timeout 120s) (cancel after 1s) (not awaited), client 2: ping null] \
         with ids [0,\"\"] with cancels"
    );
}

#[test]
fn a_mistake_in_a_workload_is_named() {
    for (step, complaint) in [
        (json!({"do": "echo", "overlaps": true}), "unknown field `overlaps`"),
        (json!({"do": "sample"}), "unknown variant `sample`"),
        (json!({"do": {"idle": "soon"}}), "\"soon\" is not a duration"),
        (json!({"do": {"idle": "2 days"}}), "a step may last a day"),
    ] {
        let error = serde_json::from_value::<Workload>(json!({"steps": [step]})).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
    assert!(serde_json::from_value::<Mix>(json!({"steps": 0})).is_err());
}

#[test]
fn stock_workloads_are_small_varied_and_survive_being_stored() {
    let workloads = draws(Workload::stock());
    let steps: Vec<_> = workloads.iter().flat_map(|workload| &workload.steps).collect();
    assert!(steps.len() < 4 * workloads.len());
    let text = format!("{workloads:?}");
    let actions = "Echo Slow(600s) Silent(600s) Progress Sampling Elicitation Abandon Upload \
                   Download Subscribe PauseReading Idle(600s) Reconnect timeout cancel awaited ids";
    for word in actions.split_whitespace().chain(["client 3"]) {
        assert!(text.contains(word), "{word}");
    }
    assert_eq!(serde_json::from_value::<Vec<Workload>>(json!(workloads)).unwrap(), workloads);
}

#[test]
fn a_mix_draws_only_what_it_lists() {
    let mix = Mix::new([Ingredient::Sampling, Ingredient::Cancel])
        .without(Ingredient::Cancel)
        .steps(2)
        .clients(1);
    let drawn: BTreeSet<_> = draws(mix.strategy()).iter().map(|it| format!("{it:?}")).collect();
    assert_eq!(Vec::from_iter(drawn), ["[Sampling, Sampling]", "[Sampling]"]);
    assert_eq!(draws(Mix::new([]).steps(0).strategy())[0], Workload::new([Action::Echo]));
}

#[test]
fn a_workload_shrinks_to_what_matters() {
    assert_eq!(shrunk(Workload::stock(), |_| true), ["[Echo]"]);
    let is_long = |workload: &Workload| {
        workload
            .steps
            .iter()
            .any(|it| matches!(it.action, Action::Silent(time) if time > 60 * SECOND))
    };
    assert_eq!(shrunk(Workload::stock(), is_long), ["[Silent(90s)]"]);
    let has_two_clients =
        |it: &Workload| it.steps.iter().any(|step| step.client != it.steps[0].client);
    for text in shrunk(Workload::stock(), has_two_clients) {
        assert_eq!(text.matches("Echo").count(), 2, "{text}");
    }
}

#[test]
fn examples_never_become_calls_of_the_stock_tools() {
    let calls =
        |it: &Workload| it.steps.iter().any(|step| matches!(step.action, Action::Example(_)));
    assert_eq!(shrunk(Workload::examples(), calls), ["[Example(0)]"]);
    assert!(!shrunk(Workload::examples(), |_| true).concat().contains("Echo"));
}
