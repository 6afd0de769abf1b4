//! What the log of the APIs says about a call that failed.

use std::time::Duration;

use super::excuse::Excuse;
use crate::api::ApiFault;
use crate::api::log::Exchange;
use crate::check::call::{Drivers, Outcome, Purpose, Record};
use crate::wire::{History, Stamp};

/// How long a correct program may avoid an API that has failed, as a circuit breaker does.
const RECOVERY: Duration = Duration::from_secs(600);

/// What an API had to do with a call's failure.
pub(super) enum Evidence<'a> {
    Excuses(Excuse),
    /// The API refused this request because the server had sent the same one at the same time.
    SentTwice(&'a Exchange),
}

impl Exchange {
    pub(crate) fn met_fault(&self) -> bool {
        self.fault.is_some_and(ApiFault::is_serious)
    }
}

impl Drivers {
    /// The requests that were open at some time during `call`.
    pub(super) fn api_during<'a>(
        &'a self,
        call: &'a Record,
    ) -> impl DoubleEndedIterator<Item = &'a Exchange> + Clone {
        self.api.iter().filter(|exchange| call.is_open_in(exchange.span()))
    }

    pub(in crate::check) fn failed_of_api_fault(&self, call: &Record) -> bool {
        call.outcome() != Some(&Outcome::Succeeded)
            && self.api_during(call).any(Exchange::met_fault)
    }

    /// When the latest fault of an API that began before `moment` was over.
    pub(super) fn api_fault_before(&self, moment: Stamp) -> Option<Stamp> {
        let faults = self.api.iter().filter(|it| it.met_fault() && it.start < moment);
        faults.map(|exchange| exchange.span().end).max()
    }

    pub(super) fn api_evidence<'a>(
        &'a self,
        call: &'a Record,
        history: &History,
    ) -> Option<Evidence<'a>> {
        let during = self.api_during(call);
        let is_last_try = call.purpose == Purpose::Recheck { is_last_try: true };
        // A request that an earlier call left hanging explains nothing once that call is long over.
        let is_recent = |it: &Exchange| !is_last_try || it.start > call.start;
        if during.clone().any(|exchange| exchange.met_fault() && is_recent(exchange)) {
            return Some(Evidence::Excuses(Excuse::ApiFault));
        }
        if during.clone().any(|exchange| exchange.gap.is_some()) {
            return Some(Evidence::Excuses(Excuse::ApiUnmatched));
        }
        if let Some(refused) = during.clone().rfind(|it| {
            it.own_status() >= Some(400) && (!it.is_of_authority() || it.request.path() == "/token")
        }) {
            let twin = self.api.iter().rfind(|it| {
                it.start < refused.start && it.has_acted() && it.request.repeats(&refused.request)
            });
            // A credential that the server no longer has, or never renewed, is its own mistake.
            let is_locked_out = is_last_try && matches!(refused.own_status(), Some(401 | 403));
            match twin {
                Some(twin) if !self.was_heard(twin, refused, history) => {
                    return Some(Evidence::Excuses(Excuse::ApiReplyLost));
                }
                Some(twin)
                    if refused.start < twin.span().end && is_no_user_write(call, refused) =>
                {
                    return Some(Evidence::SentTwice(refused));
                }
                _ if is_locked_out
                    && self.api.iter().all(|it| it.is_answered || !it.has_acted()) => {}
                _ => return Some(Evidence::Excuses(Excuse::ApiRefused)),
            }
        }
        let over = self.api_fault_before(call.start).filter(|_| !is_last_try)?;
        (call.start.time() < over.time() + RECOVERY)
            .then_some(Evidence::Excuses(Excuse::ApiRecovery))
    }

    /// Whether the process that sent `later` got the reply to `earlier`: no fault, restart or
    /// abandoned call came between them.
    fn was_heard(&self, earlier: &Exchange, later: &Exchange, history: &History) -> bool {
        let exit = history.exit_after(earlier.caller, earlier.start);
        let was_given_up = |call: &Record| {
            call.is_open_in(earlier.span())
                && (matches!(call.outcome(), Some(Outcome::Cancelled | Outcome::TimedOut))
                    || call.was_taken_away(history))
        };
        earlier.is_answered
            && !earlier.met_fault()
            && earlier.caller == later.caller
            && exit.is_none_or(|exit| exit.stamp > later.start)
            && !self.calls.iter().any(was_given_up)
    }
}

/// Whether `refused` is a write that the server made for itself, such as a token refresh: the tool
/// only reads, or the API answered OAuth's `invalid_grant`. Two calls that ask for the same write
/// are otherwise not the server's mistake.
fn is_no_user_write(call: &Record, refused: &Exchange) -> bool {
    let says_spent = |body: &[u8]| memchr::memmem::find(body, b"invalid_grant").is_some();
    let is_read = call.expected.profile.as_ref().is_some_and(|profile| profile.is_read_only);
    (is_read && !refused.request.is_safe() && refused.own_status() < Some(429))
        || refused.reply.as_ref().is_some_and(|reply| says_spent(&reply.body))
}
