//! Reads a scenario file, with errors that name the line.

mod apis;
mod calls;
mod secrets;
mod source;

use std::num::NonZeroU64;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde::de::{self, DeserializeOwned, Deserializer, IgnoredAny};
use sim_core::time::parse_date;
use sim_core::{Expectation, Summary, Sweep};
use sim_mcp::fault::ScriptedFault;
use sim_mcp::scenario::{
    self, Component, LinkSettings, Program, Scenario, SeededFaults, optional_duration,
};
use sim_mcp::survey::Tools;
use sim_mcp::{Revision, Transport};

use crate::error::Error;
use crate::program::Hosts;
use crate::rules;
use calls::Example;
use source::Source;

const FORMAT: i64 = 1;

/// The top level of a scenario file. The `IgnoredAny` keys are read separately, because their types
/// depend on their contents.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Settings {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    protocol: Option<Revision>,
    transport: Option<Transport>,
    seeds: Option<NonZeroU64>,
    #[serde(default, deserialize_with = "optional_duration")]
    patience: Option<Duration>,
    #[serde(default, deserialize_with = "optional_duration")]
    ready_timeout: Option<Duration>,
    setup: Option<String>,
    assert: Option<String>,
    date: Option<Date>,
    auth: Option<sim_mcp::auth::Auth>,
    #[serde(default)]
    secrets: Vec<String>,
    #[serde(default)]
    allow: Vec<Allowed>,
    #[serde(default)]
    deny: Vec<Denied>,
    #[serde(default)]
    expect: Vec<Expected>,
    #[serde(rename = "client")]
    _client: Option<IgnoredAny>,
    #[serde(default, rename = "proxy")]
    proxies: Vec<IgnoredAny>,
    #[serde(rename = "server")]
    _server: Option<IgnoredAny>,
    #[serde(default, rename = "sidecar")]
    sidecars: Vec<IgnoredAny>,
    #[serde(default, rename = "api")]
    apis: Vec<apis::ApiTable>,
    #[serde(rename = "workload")]
    _workload: Option<IgnoredAny>,
    survey: Option<Tools>,
    #[serde(default, rename = "example")]
    examples: Vec<Example>,
    #[serde(default)]
    faults: SeededFaults,
    #[serde(default, rename = "link")]
    links: Vec<LinkSettings>,
    #[serde(default, rename = "fault")]
    scripted: Vec<ScriptedFault>,
}

/// A scenario, and the text that it was read from.
pub(crate) struct ScenarioFile<'a> {
    pub(crate) scenario: Scenario,
    source: Source<'a>,
}

impl<'a> ScenarioFile<'a> {
    /// Reads `text`, which is that of the file at `path`.
    pub(crate) fn parse(path: &'a Path, text: &'a str) -> Result<Self, Error> {
        let source = Source::parse(path, text)?;
        match source.read::<i64>("format")? {
            Some(FORMAT) => {}
            Some(other) => {
                let problem =
                    format!("format {other} is unknown to this version, which reads {FORMAT}");
                return Err(source.error("format", problem));
            }
            None => return Err(source.error("", "a scenario starts with the line `format = 1`")),
        }
        // serde would take a list for the values of a table.
        for key in ["client", "server", "workload", "survey", "faults"] {
            let problem = format!("expected one table, as in [{key}]");
            source.require(source.get(key).is_none_or(|it| it.is_table()), key, &problem)?;
        }
        let settings: Settings = source.read_all()?;
        let proxy = |index| part(&source, &format!("proxy.{index}"), &["replicas", "exit-status"]);
        let mut scenario = Scenario::default();
        scenario.client = part(&source, "client", &["url", "replicas"])?;
        scenario.proxies = (0..settings.proxies.len()).map(proxy).collect::<Result<_, _>>()?;
        scenario.server = part(&source, "server", &["exit-status"])?;
        let sidecar = |index| {
            program(&source, &format!("sidecar.{index}"), &["url", "replicas", "exit-status"])
        };
        scenario.sidecars = (0..settings.sidecars.len()).map(sidecar).collect::<Result<_, _>>()?;
        let apis = settings.apis.into_iter().enumerate();
        scenario.apis =
            apis.map(|(index, it)| it.build(&source, index)).collect::<Result<_, _>>()?;
        scenario.examples = settings.examples.iter().map(Example::build).collect();
        scenario.calls = calls::read(&source, &scenario, settings.survey)?;
        (scenario.revision, scenario.transport) = (settings.protocol, settings.transport);
        (scenario.faults, scenario.links) = (settings.faults, settings.links);
        (scenario.scripted, scenario.setup) = (settings.scripted, settings.setup);
        (scenario.seeds, scenario.patience) = (settings.seeds, settings.patience);
        scenario.auth = settings.auth;
        scenario.date = settings.date.map(|date| date.0);
        (scenario.ready_timeout, scenario.assert) = (settings.ready_timeout, settings.assert);
        scenario.allow = settings.allow.into_iter().map(|rule| rule.0).collect();
        scenario.deny = settings.deny.into_iter().map(|rule| rule.0).collect();
        scenario.expect = settings.expect.into_iter().map(|bug| bug.0).collect();
        secrets::fill_in(&mut scenario, &settings.secrets)
            .map_err(|name| source.error("secrets", format!("the variable {name} is not set")))?;
        Ok(ScenarioFile { scenario, source })
    }

    pub(crate) fn run(&self, sweep: Sweep) -> Result<Summary, Error> {
        let report = Hosts::new(&self.scenario, "add `live = true`").run(sweep).map_err(
            |error| match &error {
                scenario::Error::Survey { output, .. } => {
                    self.source.error("survey", format!("{error}{output}"))
                }
                _ => match error.place().map(str::to_owned) {
                    Some(place) => self.source.locate(&place, error.into()),
                    None => error.into(),
                },
            },
        )?;
        Ok(report.summary)
    }
}

/// Reads the table at `place`: a program if it has `command`, or else the options of a built-in
/// part. `foreign` lists the keys of a program that this role must not have.
fn part<Options: Default + DeserializeOwned>(
    source: &Source,
    place: &str,
    foreign: &[&str],
) -> Result<Component<Options>, Error> {
    match source.get(&format!("{place}.command")) {
        Some(_) => program(source, place, foreign).map(Component::Program),
        None => Ok(Component::Ours(source.read(place)?.unwrap_or_default())),
    }
}

fn program(source: &Source, place: &str, foreign: &[&str]) -> Result<Program, Error> {
    let at = |key: &str| format!("{place}.{key}");
    let mut program: Program = source.read(place)?.unwrap_or_default();
    if let Some(key) = foreign.iter().find(|key| source.get(&at(key)).is_some()) {
        return Err(source.error(&at(key), format!("`{key}` means nothing for this node")));
    }
    program.folder = source.working_folder(program.folder);
    Ok(program)
}

/// Declares a type that holds what `$parse` makes of a string. It is checked as it is read, so that
/// an error has the string's own line.
macro_rules! written {
    ($name:ident($inner:ty), $parse:path, $expected:literal) => {
        struct $name($inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                source.deserialize_str(Text($expected, $parse)).map($name)
            }
        }
    };
}

written!(Date(SystemTime), parse_date, "a date in quotes, or \"now\"");
written!(Allowed(String), rules::adjustable, "the id of a rule");
written!(Denied(String), rules::deniable, "the id of a rule, or \"warnings\"");
written!(Expected(Expectation), rules::expectation, "\"RULE[:PARTY[:METHOD]]\"");

struct Text<T>(&'static str, fn(&str) -> Result<T, String>);

impl<T> de::Visitor<'_> for Text<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.1(text).map_err(E::custom)
    }
}
