//! Allowing, denying and adding rules.

use serde_json::json;
use sim_core::{Finding, Level};
use sim_mcp::check::Checker;
use sim_mcp::server::Routing;

use crate::stack::*;

/// A run whose server asks for sampling on the standalone stream, which earns a warning.
fn misrouted(checker: Checker) -> Vec<Finding> {
    judged(checker, || async {
        let endpoint = deploy(Topology::Direct, server().routing(Routing::ServerWide)).await;
        one_call(builder(), endpoint, "sampling", json!({})).await.unwrap();
    })
}

#[test]
fn a_rule_can_be_allowed_or_denied() {
    let levels =
        |checker| misrouted(checker).iter().map(|finding| finding.level).collect::<Vec<_>>();
    const RULE: &str = "get-stream-unrelated";
    assert_eq!(levels(Checker::default()), [Level::Warning]);
    assert_eq!(levels(Checker::new().deny(RULE)), [Level::Error]);
    assert_eq!(levels(Checker::new().deny_warnings()), [Level::Error]);
    assert_eq!(levels(Checker::new().deny_warnings().allow(RULE)), []);
    assert_eq!(levels(Checker::new().trust("server")), []);
}

#[test]
fn an_unknown_rule_is_named_with_the_nearest() {
    let findings = misrouted(Checker::new().allow("no-crush"));
    assert_eq!(findings[0].level, Level::Unsupported);
    assert!(findings[0].message.contains("\"no-crash\""), "{findings:#?}");
}

#[test]
fn a_users_rule_sees_each_message_with_those_before_it() {
    let checker = Checker::new().rule("answers-at-once", |message, earlier| {
        let asked = earlier.iter().rfind(|request| {
            request.method() == message.method() && request.receiver() == message.sender()
        });
        match asked.filter(|_| message.is_response()).and_then(|request| request.delivered()) {
            Some(asked) if message.sent() > asked => {
                Err(format!("took {:?}", message.sent() - asked))
            }
            _ => Ok(()),
        }
    });
    assert!(format!("{checker:?}").contains("answers-at-once"));
    expect(&misrouted(checker.clone()), "answers-at-once:client:sampling/createMessage");
    expect(&misrouted(checker.allow("answers-at-once")), "");
}

#[test]
fn a_party_is_not_held_to_know_what_it_read_within_its_reaction_time() {
    let late_cancel = || async {
        let client = builder().connect(deploy(Topology::Stdio, server()).await).await.unwrap();
        client.list_tools().await.unwrap();
        sim_core::time::sleep(SECOND / 10).await;
        client.notify("notifications/cancelled", json!({"requestId": 2})).await.unwrap();
        client.close().await.unwrap();
    };
    assert_eq!(checked(late_cancel)[0].rule, "cancel-in-flight");
    assert_eq!(judged(Checker::new().reaction_time(SECOND), late_cancel), []);
}

#[test]
fn expecting_the_exit_of_a_program_that_never_starts_is_refused() {
    let checker = Checker::new().expect_exit("client", sim_net::process::ExitStatus::SUCCESS);
    expect(&judged(checker, || async {}), "unsupported");
}
