//! The faults that seeds may inject, and the settings and scripts of single links.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use sim_core::time::{Instant, sleep_until};
use sim_core::{Node, spawn};
use sim_net::{Fault, Faults};

use super::time::{duration, optional_duration};
use super::validate::suggestion;

/// The faults that seeds may inject. The default is all of them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SeededFaults {
    /// These kinds only, if not all.
    #[serde(deserialize_with = "optional_kinds")]
    pub seeded: Option<Vec<Fault>>,
    /// The kinds to leave out.
    #[serde(deserialize_with = "kinds")]
    pub without: Vec<Fault>,
    /// The longest that one fault may last.
    #[serde(deserialize_with = "optional_duration")]
    pub longest_delay: Option<Duration>,
}

impl SeededFaults {
    pub(super) fn faults(&self, longest: Option<Duration>) -> Faults {
        let kinds = self.seeded.clone().unwrap_or_else(|| Fault::seeded().collect());
        self.without.iter().copied().fold(faults(&kinds, longest), Faults::without)
    }
}

fn faults(kinds: &[Fault], longest: Option<Duration>) -> Faults {
    let faults = kinds.iter().copied().fold(Faults::none(), Faults::with);
    match longest {
        Some(longest) => faults.longest_delay(longest),
        None => faults,
    }
}

/// The settings of the link between two nodes, and what happens to it when.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
#[non_exhaustive]
pub struct LinkSettings {
    /// The names of its two ends.
    pub between: Vec<String>,
    /// Whether all this holds only from the first end to the second.
    #[serde(default)]
    pub one_way: bool,
    /// How long bytes take to cross it.
    #[serde(default, deserialize_with = "optional_duration")]
    pub latency: Option<Duration>,
    /// How long it takes to resolve the other end's name.
    #[serde(default, deserialize_with = "optional_duration")]
    pub slow_dns: Option<Duration>,
    /// The faults that seeds may inject here, in place of the scenario's.
    #[serde(default, deserialize_with = "optional_kinds")]
    pub seeded: Option<Vec<Fault>>,
    /// What happens to it in every run.
    #[serde(default)]
    pub script: Vec<LinkChange>,
}

/// One step of a [`LinkSettings`]'s script.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `at` and `do`")]
#[non_exhaustive]
pub struct LinkChange {
    /// How long after the clients start.
    #[serde(deserialize_with = "duration")]
    pub at: Duration,
    /// What happens. In a file this is `do`.
    #[serde(rename = "do")]
    pub action: LinkAction,
}

/// What can happen to a link. Each is the method of [`sim_net::Link`] with the same name.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LinkAction {
    /// Bytes wait.
    Hold,
    /// The bytes that waited go on.
    Release,
    /// Nothing crosses until a repair.
    Partition,
    /// Its connections go silent for good.
    BlackHole,
    /// New connections are refused.
    Refuse,
    /// Its connections are reset.
    Cut,
    /// It works again.
    Repair,
}

impl LinkSettings {
    /// Sets the link up, and starts its script.
    pub(super) fn start(&self, longest: Option<Duration>) {
        // A drawn workload need not have every client.
        let [Some(from), Some(to)] = [0, 1].map(|end| Node::find(&self.between[end])) else {
            return;
        };
        let link = sim_net::link(from, to);
        let link = if self.one_way { link.one_way() } else { link };
        if let Some(latency) = self.latency {
            link.latency(latency);
        }
        if let Some(delay) = self.slow_dns {
            link.slow_dns(delay);
        }
        if let Some(kinds) = &self.seeded {
            link.allow(faults(kinds, longest));
        }
        let (start, mut script) = (Instant::now(), self.script.clone());
        script.sort_by_key(|change| change.at);
        // What is due at once must be in place before any client runs.
        let later = script.split_off(script.partition_point(|change| change.at.is_zero()));
        script.iter().for_each(|change| change.action.apply(link));
        spawn(async move {
            for change in later {
                sleep_until(start + change.at).await;
                change.action.apply(link);
            }
        });
    }
}

impl LinkAction {
    /// The step of a script that does this, `at` after the clients start.
    pub fn at(self, at: Duration) -> LinkChange {
        LinkChange { at, action: self }
    }

    fn apply(self, link: sim_net::Link) {
        match self {
            LinkAction::Hold => link.hold(),
            LinkAction::Release => link.release(),
            LinkAction::Partition => link.partition(),
            LinkAction::BlackHole => link.black_hole(),
            LinkAction::Refuse => link.refuse(),
            LinkAction::Cut => link.cut(),
            LinkAction::Repair => link.repair(),
        };
    }
}

/// The name of a fault, or of a group of them. It is checked as it is read, so that an error has
/// the name's own line.
struct Group(Vec<Fault>);

impl<'de> Deserialize<'de> for Group {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_str(GroupName)
    }
}

struct GroupName;

impl de::Visitor<'_> for GroupName {
    type Value = Group;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("the name of a fault, \"timing\" or \"all\"")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Group, E> {
        let is_meant = |fault: &Fault| {
            name == "all" || (name == "timing" && fault.is_timing()) || name == fault.to_string()
        };
        let kinds: Vec<_> = Fault::seeded().filter(is_meant).collect();
        if !kinds.is_empty() {
            return Ok(Group(kinds));
        }
        if name.parse::<Fault>().is_ok() {
            let problem = format!("no seed injects `{name}`; put it in the script of a [[link]]");
            return Err(E::custom(problem));
        }
        let names = Fault::seeded().map(|fault| fault.to_string());
        let known: Vec<_> = ["all".into(), "timing".into()].into_iter().chain(names).collect();
        let hint = suggestion(name, known.iter().map(String::as_str));
        Err(E::custom(format!(
            "unknown fault `{name}`, expected one of {}{hint}",
            known.join(", ")
        )))
    }
}

fn kinds<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Fault>, D::Error> {
    Ok(Vec::<Group>::deserialize(source)?.into_iter().flat_map(|group| group.0).collect())
}

fn optional_kinds<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Vec<Fault>>, D::Error> {
    kinds(source).map(Some)
}
