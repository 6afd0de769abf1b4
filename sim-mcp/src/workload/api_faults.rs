//! The workloads that put each kind of API fault to each tool that calls an API.
//!
//! Seeds inject the same faults one at a time, but these workloads reach every tool in a few runs.

use std::time::Duration;

use super::{Action, Step, Workload};
use crate::api::ApiFault;
use crate::harness::Example;

/// Longer than the back-off of most first retries, and shorter than most timeouts.
const OUTAGE: Duration = Duration::from_secs(3);
/// Time for a request to be under way, for a call that is cancelled or overlapped.
const UNDER_WAY: Duration = Duration::from_millis(300);
/// Time for an outage to end, and for most circuit breakers to close.
const RECOVERY_WAIT: Duration = Duration::from_secs(65);

/// The API-fault workloads and their names, or none if no tool calls an API. `probe` is a call that
/// needs no API.
pub(super) fn fixed(catalogue: &[Example], probe: &Action) -> Vec<(String, Workload)> {
    let uses_api = |it: &&Example| it.profile.as_ref().is_some_and(|profile| profile.uses_api);
    let calls =
        catalogue.iter().filter(uses_api).map(|it| Step::from(Action::Call(it.name.clone())));
    let rest = Step::from(Action::Idle(RECOVERY_WAIT));
    let under = |faults: &[ApiFault]| -> Vec<Step> {
        let struck = faults.iter().flat_map(|it| calls.clone().map(|call| call.api_fault(*it)));
        struck.flat_map(|call| [call, rest.clone()]).collect()
    };
    let slow = calls.clone().map(|call| call.api_fault(ApiFault::Slow(OUTAGE))).flat_map(|slow| {
        let beside_probe =
            [slow.clone().overlap(), Action::Idle(UNDER_WAY).into(), probe.clone().into()];
        beside_probe.into_iter().chain([rest.clone(), slow.cancel(UNDER_WAY), rest.clone()])
    });
    let outages = [ApiFault::RateLimit, ApiFault::ServerError, ApiFault::Dns].map(|it| it(OUTAGE));
    let all = [
        ("api-no-reply", under(&[ApiFault::NoReply])),
        ("api-lost-replies", under(&[ApiFault::LostReply, ApiFault::Truncated, ApiFault::Reset])),
        ("api-outages", under(&outages)),
        ("api-slow-replies", slow.collect()),
    ];
    let used = all.into_iter().filter(|(_, steps)| !steps.is_empty());
    used.map(|(name, steps)| (name.to_owned(), Workload::new(steps).with_recheck())).collect()
}
