//! What programs asked of the APIs in this run, and which other hosts they looked for.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use sim_core::time::Instant;
use sim_core::{Node, ext, trace};

use super::{ApiFault, ApiReply, ApiRequest};
use crate::scenario::is_secret_name;
use crate::wire::{Stamp, shorten};

/// The most of one body that goes into the trace.
const SHOWN_BYTES: usize = 16 << 10;
/// What a message takes from one node to another, on a link with no fault.
const LATENCY: Duration = Duration::from_micros(500);

/// One request, and what became of it. A failed look-up is one with no method.
#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    pub caller: Node,
    pub api: Node,
    pub origin: Rc<str>,
    pub request: ApiRequest,
    pub start: Stamp,
    /// When the reply was sent or the connection ended.
    pub end: Option<Stamp>,
    /// What the source or the fault answered, whether or not that was sent.
    pub reply: Option<ApiReply>,
    /// Whether the whole reply was sent.
    pub is_answered: bool,
    pub fault: Option<ApiFault>,
    /// Why the source had no answer, if it had none.
    pub gap: Option<String>,
}

/// An attempt to reach a host that no simulated API answers for.
#[derive(Clone, Debug)]
pub(crate) struct OutsideTry {
    pub host: String,
    pub at: Instant,
}

#[derive(Default)]
pub(crate) struct Log {
    /// In the order of their start.
    pub exchanges: Vec<Exchange>,
    pub outside: Vec<OutsideTry>,
}

pub(crate) fn current() -> Rc<RefCell<Log>> {
    ext::local()
}

pub(crate) fn note_outside(host: &str) {
    let host = host.trim_end_matches('.').to_lowercase();
    // Resolvers also try bare names, and look addresses up in reverse.
    if host.contains('.') && !host.ends_with(".arpa") {
        current().borrow_mut().outside.push(OutsideTry { host, at: Instant::now() });
    }
}

impl Log {
    /// The hosts outside the simulation that were tried from `start` on, each once.
    pub(crate) fn hosts_since(&self, start: Instant) -> Vec<String> {
        let tries = self.outside.iter().filter(|it| it.at >= start);
        let hosts: std::collections::BTreeSet<_> = tries.map(|it| it.host.clone()).collect();
        hosts.into_iter().collect()
    }

    pub(crate) fn since(&self, start: Instant) -> impl Iterator<Item = &Exchange> {
        self.exchanges.iter().rev().take_while(move |exchange| exchange.start.at >= start)
    }

    /// Why something that began at `start` did not get the answers that it asked for.
    pub(crate) fn gap_since(&self, start: Instant) -> Option<String> {
        let hosts = self.hosts_since(start).join(" and ");
        let outside = (!hosts.is_empty()).then(|| format!("no API stands in for {hosts}"));
        outside.or_else(|| self.since(start).filter_map(|it| it.gap.clone()).last())
    }
}

impl Exchange {
    pub(crate) fn span(&self) -> Range<Stamp> {
        self.start..self.end.unwrap_or(Stamp { step: u64::MAX, at: Instant::now() })
    }

    /// The status that the source itself gave.
    pub(crate) fn own_status(&self) -> Option<u16> {
        let is_own = self.gap.is_none() && self.fault.is_none_or(ApiFault::lets_api_act);
        self.reply.as_ref().filter(|_| is_own).map(|reply| reply.status)
    }

    pub(crate) fn is_of_authority(&self) -> bool {
        &*self.origin == crate::auth::ISSUER
    }

    pub(crate) fn has_acted(&self) -> bool {
        self.own_status().is_some_and(|status| status < 400)
    }

    /// Such as `POST https://api.example.com/charges`. A query may hold a key, so it is left out.
    pub(crate) fn name(&self) -> String {
        format!("{} {}{}", self.request.method, self.origin, shorten(self.request.path(), 200))
    }

    /// Adds its arrows to the trace.
    pub(super) fn draw(&self, number: usize) {
        let label = match &*self.request.method {
            "" => "look-up".to_owned(),
            _ => self.request.label(),
        };
        let draw = |[from, to]: [Node; 2], label, times: [Instant; 2], content| {
            let (headers, body): (&[(String, String)], &[u8]) = content;
            let mut arrow = trace::TracedMessage::new(to.name(), label);
            (arrow.stream, arrow.arrived) = ("API".into(), Some(times[1]));
            arrow.request = Some(format!("API request {number}"));
            arrow.headers = headers.iter().map(shown).collect();
            arrow.body = shorten(&super::har::redact_body(body), SHOWN_BYTES).to_owned();
            ext::annotate(trace::Event::message(times[0], from.name(), arrow));
        };
        let request = (&self.request.headers[..], &self.request.body[..]);
        draw([self.caller, self.api], label.clone(), [self.start.at; 2], request);
        let Some(Stamp { at: end, .. }) = self.end else { return };
        let (ends, times) = ([self.api, self.caller], [end, end + LATENCY]);
        match (&self.reply, self.fault) {
            (Some(reply), _) if self.is_answered => {
                let content = (&reply.headers[..], &reply.body[..]);
                draw(ends, format!("{} to {label}", reply.status), times, content);
            }
            (_, None | Some(ApiFault::NoReply | ApiFault::Slow(_))) => {
                draw([self.caller, self.api], format!("gives up {label}"), [end; 2], (&[], &[]));
            }
            _ => draw(ends, format!("{label} breaks"), times, (&[], &[])),
        }
    }
}

fn shown((name, value): &(String, String)) -> (String, String) {
    (name.clone(), if is_secret_name(name) { "[redacted]".into() } else { value.clone() })
}
