//! What can go wrong with a request to an API, and who decides that it does.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sim_core::choice::Kind;
use sim_core::time::Instant;
use sim_core::{Finding, ext};
use sim_net::{Fault, Faults};

use super::{ApiRequest, Origin};
use crate::workload::duration;

static DELAY: Kind = Kind::timing("api-delay");
static SLOW: Kind = Kind::fault("api-slow");
static NO_REPLY: Kind = Kind::fault("api-no-reply");
static RATE_LIMIT: Kind = Kind::fault("api-rate-limit");
static SERVER_ERROR: Kind = Kind::fault("api-server-error");
static RESET: Kind = Kind::fault("api-reset");
static LOST_REPLY: Kind = Kind::fault("api-lost-reply");
static TRUNCATED: Kind = Kind::fault("api-truncated");
static DNS: Kind = Kind::fault("api-dns");

const LONGEST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const OUTAGES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(30);
/// An outage ends early after this many refusals, since a program may retry without a pause.
const MOST_REFUSALS: u32 = 20;

/// What happens to a request to an [`Api`](super::Api).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ApiFault {
    /// The API acts, and its reply comes this much later.
    Slow(#[serde(with = "duration")] Duration),
    /// The connection stays open, and no reply ever comes.
    NoReply,
    /// For this long the API answers 429, with `Retry-After`.
    RateLimit(#[serde(with = "duration")] Duration),
    /// For this long the API answers 503.
    ServerError(#[serde(with = "duration")] Duration),
    /// The connection is reset before the API sees the request.
    Reset,
    /// The API acts, and the connection is reset before its reply.
    LostReply,
    /// The API acts, and the connection closes half-way through the body of its reply.
    Truncated,
    /// For this long the API's name cannot be looked up, and its open connections fail.
    Dns(#[serde(with = "duration")] Duration),
}

impl ApiFault {
    pub(super) fn lets_api_act(self) -> bool {
        matches!(self, ApiFault::Slow(_) | ApiFault::LostReply | ApiFault::Truncated)
    }

    /// Whether this fault may make a call of a correct program fail.
    pub(crate) fn is_serious(self) -> bool {
        !matches!(self, ApiFault::Slow(delay) if delay <= LONGEST_DELAY)
    }

    /// The same outage, with what is left of it.
    fn lasting(self, left: Duration) -> ApiFault {
        match self {
            ApiFault::RateLimit(_) => ApiFault::RateLimit(left),
            other => other,
        }
    }
}

/// A fault that strikes in every run. In a scenario file:
///
/// ```toml
/// fault = [{ request = "POST /charges", nth = 2, do = "lost-reply" }]
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `request` and `do`")]
#[non_exhaustive]
pub struct ScriptedApiFault {
    /// How the method and the path start, with a space between them.
    pub request: String,
    /// Which such request it strikes, if not the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nth: Option<NonZeroUsize>,
    /// What happens to that request. In a file this is `do`.
    #[serde(rename = "do")]
    pub fault: ApiFault,
}

/// The fault settings that all the APIs of a run share.
#[derive(Default)]
struct SharedFaults {
    /// `None` until the faults begin.
    allowed: Option<Faults>,
    /// The fault of a workload's step, and the requests that it has struck.
    of_step: Option<(ApiFault, Vec<String>)>,
}

fn shared_faults() -> Rc<RefCell<SharedFaults>> {
    ext::local()
}

/// Lets seeds inject the API faults that correspond to these network faults.
pub(crate) fn allow(faults: &Faults) {
    shared_faults().borrow_mut().allowed = Some(faults.clone());
}

/// Has `fault` strike the first try of each request, until the guard is dropped.
pub(crate) fn strike_while(fault: ApiFault) -> impl Sized {
    struct Guard(Rc<RefCell<SharedFaults>>);
    impl Drop for Guard {
        fn drop(&mut self) {
            self.0.borrow_mut().of_step = None;
        }
    }
    shared_faults().borrow_mut().of_step = Some((fault, Vec::new()));
    Guard(shared_faults())
}

/// Decides the faults of one API.
pub(super) struct Injector {
    host: String,
    /// Whether it is our authorization server, of which only the token endpoint fails.
    is_authority: bool,
    /// Each with how many requests have fitted it.
    scripted: Vec<(ScriptedApiFault, usize)>,
    /// With its end, and how many requests it has refused.
    outage: Option<(ApiFault, Instant, u32)>,
}

impl Injector {
    pub(super) fn new(origin: &Origin, scripted: Vec<ScriptedApiFault>) -> Injector {
        let scripted = scripted.into_iter().map(|fault| (fault, 0)).collect();
        let is_authority = origin.to_string() == crate::auth::ISSUER;
        Injector { host: origin.host().into(), is_authority, scripted, outage: None }
    }

    /// The fault that strikes `request`, or with `None` a look-up of the API's name.
    pub(super) fn choose(&mut self, request: Option<&ApiRequest>) -> Option<ApiFault> {
        if self.is_authority {
            return request.filter(|it| it.path() == "/token").and_then(|_| seeded_for_tokens());
        }
        let applies = |fault: &ApiFault| request.is_some() || matches!(fault, ApiFault::Dns(_));
        let scripted = request.and_then(|request| self.scripted_for(request));
        let now = Instant::now();
        self.outage.take_if(|(_, end, refusals)| *end <= now || *refusals >= MOST_REFUSALS);
        // A scripted fault is due only once, so it goes before an outage that is under way.
        if let Some((fault, end, refusals)) = self.outage.as_mut().filter(|_| scripted.is_none()) {
            *refusals += 1;
            return Some(fault.lasting(*end - now)).filter(applies);
        }
        let label = request.map_or("look-up".into(), ApiRequest::label);
        let target = format!("{}: {label}", self.host);
        let fault = scripted
            .or_else(|| of_step(&target, applies))
            .or_else(|| seeded(&target, request.is_none()))?;
        if let ApiFault::RateLimit(time) | ApiFault::ServerError(time) | ApiFault::Dns(time) = fault
        {
            self.outage = Some((fault, now + time, 0));
        }
        Some(fault)
    }

    fn scripted_for(&mut self, request: &ApiRequest) -> Option<ApiFault> {
        let (line, mut due) = (format!("{} {}", request.method, request.target), None);
        for (script, seen) in self.scripted.iter_mut().filter(|it| line.starts_with(&it.0.request))
        {
            *seen += 1;
            due = due.or((*seen == script.occurrence()).then_some(script.fault));
        }
        due
    }

    pub(super) fn unused(&self) -> impl Iterator<Item = Finding> {
        let unused = self.scripted.iter().filter(|(script, seen)| *seen < script.occurrence());
        unused.map(|(script, _)| {
            let message = format!("no {} came to {} for its fault", script.request, self.host);
            Finding::warning("fault-unused", message)
        })
    }
}

impl ScriptedApiFault {
    fn occurrence(&self) -> usize {
        self.nth.map_or(1, NonZeroUsize::get)
    }
}

fn of_step(target: &str, applies: impl Fn(&ApiFault) -> bool) -> Option<ApiFault> {
    let shared_faults = shared_faults();
    let mut shared_faults = shared_faults.borrow_mut();
    let (fault, struck) = shared_faults.of_step.as_mut()?;
    let is_due = applies(fault) && !struck.iter().any(|known| known == target);
    struck.extend(is_due.then(|| target.to_owned()));
    is_due.then_some(*fault)
}

/// A program may rightly refuse to start without its API, so seeds strike only during a call.
fn seeded(target: &str, is_lookup: bool) -> Option<ApiFault> {
    let allowed =
        shared_faults().borrow().allowed.clone().filter(|_| crate::check::is_any_request_open())?;
    let name = || target.to_owned();
    let lasts =
        |like, kind: &'static Kind, range| allowed.has(like).then(|| kind.duration(range, name))?;
    let happens = |like, kind: &'static Kind| allowed.has(like) && kind.happens(name);
    if is_lookup {
        return lasts(Fault::Close, &DNS, OUTAGES).map(ApiFault::Dns);
    }
    // Every kind is drawn for every request, so that one kind's outcome does not shift the
    // numbering of another's choices.
    let answers = [
        happens(Fault::Reset, &RESET).then_some(ApiFault::Reset),
        happens(Fault::Reset, &LOST_REPLY).then_some(ApiFault::LostReply),
        happens(Fault::Close, &TRUNCATED).then_some(ApiFault::Truncated),
        lasts(Fault::Close, &SERVER_ERROR, OUTAGES).map(ApiFault::ServerError),
        lasts(Fault::Close, &RATE_LIMIT, OUTAGES).map(ApiFault::RateLimit),
        happens(Fault::LongDelay, &NO_REPLY).then_some(ApiFault::NoReply),
        lasts(Fault::LongDelay, &SLOW, 2 * LONGEST_DELAY..=LONGEST_WAIT).map(ApiFault::Slow),
        lasts(Fault::Delay, &DELAY, Duration::from_millis(1)..=LONGEST_DELAY).map(ApiFault::Slow),
    ];
    answers.into_iter().flatten().next()
}

fn seeded_for_tokens() -> Option<ApiFault> {
    let allowed = shared_faults().borrow().allowed.clone()?;
    let name = || "the token endpoint".to_owned();
    let lasts =
        |like, kind: &'static Kind, range| allowed.has(like).then(|| kind.duration(range, name))?;
    let answers = [
        (allowed.has(Fault::Reset) && LOST_REPLY.happens(name)).then_some(ApiFault::LostReply),
        (allowed.has(Fault::Close) && SERVER_ERROR.happens(name))
            .then_some(ApiFault::ServerError(Duration::ZERO)),
        lasts(Fault::LongDelay, &SLOW, 2 * LONGEST_DELAY..=LONGEST_WAIT).map(ApiFault::Slow),
        lasts(Fault::Delay, &DELAY, Duration::from_millis(1)..=LONGEST_DELAY).map(ApiFault::Slow),
    ];
    answers.into_iter().flatten().next()
}
