//! `[faults]`, `[[link]]` and `[[fault]]`.

use std::time::Duration;

use serde::Deserialize;
use sim_core::time::{Instant, sleep_until};
use sim_core::{Node, spawn};
use sim_net::Faults;

use super::nodes::Name;
use super::source::Source;
use super::values::{Kinds, SEEDED, Time};
use super::{Settings, live};
use crate::error::{Error, suggestion};

/// The faults that seeds may inject.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case")]
pub(super) struct Seeded {
    seeded: Option<Vec<Kinds>>,
    without: Vec<Kinds>,
    longest_delay: Option<Time>,
}

impl Seeded {
    pub(super) fn longest_delay(&self, is_live: bool) -> Option<Duration> {
        self.longest_delay.as_ref().map(|time| time.0).or(is_live.then_some(live::LONGEST_DELAY))
    }

    pub(super) fn faults(&self, longest: Option<Duration>) -> Faults {
        let faults = match &self.seeded {
            Some(kinds) => faults(kinds, longest),
            None => faults(&[Kinds(SEEDED.into())], longest),
        };
        self.without.iter().flat_map(|kinds| &kinds.0).copied().fold(faults, Faults::without)
    }
}

fn faults(kinds: &[Kinds], longest: Option<Duration>) -> Faults {
    let none = longest.into_iter().fold(Faults::none(), Faults::longest_delay);
    kinds.iter().flat_map(|kinds| &kinds.0).copied().fold(none, Faults::with)
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct Link {
    between: Vec<String>,
    #[serde(default)]
    one_way: bool,
    latency: Option<Time>,
    slow_dns: Option<Time>,
    seeded: Option<Vec<Kinds>>,
    #[serde(default)]
    script: Vec<Change>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `at` and `do`")]
struct Change {
    at: Time,
    #[serde(rename = "do")]
    action: Action,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Hold,
    Release,
    Partition,
    BlackHole,
    Refuse,
    Cut,
    Repair,
}

impl Link {
    /// Sets the link up, and starts its script.
    pub(super) fn start(&self, longest: Option<Duration>) {
        // A drawn workload need not have every client.
        let [Some(from), Some(to)] = [0, 1].map(|end| Node::find(&self.between[end])) else {
            return;
        };
        let link = sim_net::link(from, to);
        let link = if self.one_way { link.one_way() } else { link };
        self.latency.iter().fold(link, |link, time| link.latency(time.0));
        self.slow_dns.iter().fold(link, |link, time| link.slow_dns(time.0));
        self.seeded.iter().fold(link, |link, kinds| link.allow(faults(kinds, longest)));
        let (start, mut script) = (Instant::now(), self.script.clone());
        script.sort_by_key(|change| change.at.0);
        // What is due at once must be in place before any client runs.
        let later = script.split_off(script.partition_point(|change| change.at.0.is_zero()));
        script.iter().for_each(|change| change.action.apply(link));
        spawn(async move {
            for change in later {
                sleep_until(start + change.at.0).await;
                change.action.apply(link);
            }
        });
    }
}

impl Action {
    fn apply(self, link: sim_net::Link) {
        match self {
            Action::Hold => link.hold(),
            Action::Release => link.release(),
            Action::Partition => link.partition(),
            Action::BlackHole => link.black_hole(),
            Action::Refuse => link.refuse(),
            Action::Cut => link.cut(),
            Action::Repair => link.repair(),
        };
    }
}

/// Makes sure that links and faults name nodes that they can act on.
pub(super) fn validate(source: &Source, names: &[Name], settings: &Settings) -> Result<(), Error> {
    let find = |wanted: &str, place: &str| {
        names.iter().find(|name| name.text == wanted).ok_or_else(|| {
            let known: Vec<_> = names.iter().map(|name| &*name.text).collect();
            let hint = suggestion(wanted, known.iter().copied());
            let nodes = known.join(", ");
            source.error(place, format!("unknown node `{wanted}`, expected one of {nodes}{hint}"))
        })
    };
    for (index, link) in settings.links.iter().enumerate() {
        let place = &format!("link.{index}.between");
        let [from, to] = &link.between[..] else {
            return Err(source.error(place, "a link is between two nodes"));
        };
        let (from, to) = (find(from, place)?, find(to, place)?);
        let apart = "these nodes never talk: a link joins neighbours in the chain";
        source.require(from.position.abs_diff(to.position) == 1, place, apart)?;
        let piped = "a node that speaks over stdio has no links; aim a [[fault]] at its messages";
        source.require(!from.is_stdio && !to.is_stdio, place, piped)?;
    }
    for (index, fault) in settings.scripted.iter().enumerate() {
        for node in fault.nodes() {
            let aimed = ["from", "to"].map(|key| format!("fault.{index}.when.{key}"));
            let names_it =
                |place: &String| source.get(place).and_then(|it| it.as_str()) == Some(node);
            let place = aimed.into_iter().find(names_it);
            find(node, &place.unwrap_or(format!("fault.{index}.action")))?;
        }
    }
    Ok(())
}
