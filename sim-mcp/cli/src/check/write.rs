//! `--write-scenario`: the scenario of a check, as a file for `sim-mcp run`.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use sim_core::time::format_date;
use sim_mcp::scenario::{ApiAnswers, Calls, Component, Program, Report, Scenario, Secrets};
use sim_mcp::survey::ToolStatus;
use toml::Value;

use super::variables::reference;
use crate::error::Error;

/// Refuses, before the sweep, what could not be written after it.
pub(super) fn check_possible(path: &Path, scenario: &Scenario) -> Result<(), Error> {
    let refuse = |problem| Err(Error::input(problem).at(format!("--write-scenario {path:?}")));
    if path.exists() {
        return refuse("the file exists; remove it, or choose another name".into());
    }
    let Calls::Surveyed(tools) = &scenario.calls else { return Ok(()) };
    let arguments = tools.named.iter().map(|tool| serde_json::json!(tool.arguments).to_string());
    let mut texts = arguments.chain(scenario.setup.clone()).chain(scenario.assert.clone());
    let secrets = Secrets::of(scenario);
    if texts.any(|text| secrets.redact(&text) != text) {
        return refuse("--tool, --setup or --assert holds a secret, which would be written".into());
    }
    let has_null = |arguments| serde_json::json!(arguments) != as_toml_holds(arguments);
    match tools.named.iter().find(|tool| tool.arguments.as_ref().is_some_and(has_null)) {
        Some(tool) => {
            refuse(format!("TOML cannot hold a null, as the arguments of {} do", tool.name))
        }
        None => Ok(()),
    }
}

fn as_toml_holds(arguments: &serde_json::Map<String, serde_json::Value>) -> serde_json::Value {
    serde_json::json!(Value::try_from(arguments).ok())
}

pub(super) fn write(path: &Path, scenario: &Scenario, report: &Report) -> Result<String, Error> {
    let mut file = File {
        text: String::new(),
        here: way_back(path),
        secrets: Secrets::of(scenario),
        variables: BTreeMap::new(),
    };
    file.settings(scenario, report);
    file.nodes(scenario);
    file.apis(scenario);
    file.survey(scenario, report);

    let mut text = "# Sweep it with `sim-mcp run FILE`.\nformat = 1\n".to_owned();
    let mut notice = format!("the scenario is in {}", path.display());
    if !file.variables.is_empty() {
        let names = Vec::from_iter(file.variables.into_keys());
        notice += &format!("; it needs the variables {}", names.join(", "));
        text += "# The variables that hold what must not be written here.\n";
        text += &format!("secrets = {}\n", Value::from(names));
    }
    crate::output::write(Some(path), || text + &file.text).map(|()| notice)
}

/// The current folder, as seen from the folder of `file`.
fn way_back(file: &Path) -> PathBuf {
    let (file, here) = (path::absolute(file), std::env::current_dir().unwrap_or_default());
    let file = file.unwrap_or_default();
    let below = file.parent().and_then(|folder| folder.strip_prefix(&here).ok());
    match below.filter(|it| it.components().all(|it| it != path::Component::ParentDir)) {
        Some(below) => below.components().map(|_| "..").collect(),
        None => here,
    }
}

struct File {
    text: String,
    here: PathBuf,
    secrets: Secrets,
    /// Those that stand for a secret in `text`, each with that secret.
    variables: BTreeMap<String, String>,
}

impl File {
    fn line(&mut self, line: impl Display) {
        let _ = writeln!(self.text, "{line}");
    }

    /// A program's own text may be in it, and must not end it.
    fn comment(&mut self, text: &str) {
        let text = self.secrets.redact(text).replace(char::is_control, " ");
        self.line(format_args!("# {text}"));
    }

    fn key(&mut self, name: &str, value: Option<impl Into<Value>>) {
        let is_empty = |value: &Value| match value {
            Value::Array(items) => items.is_empty(),
            Value::Table(table) => table.is_empty(),
            other => *other == Value::Boolean(false),
        };
        if let Some(value) = value.map(Into::into).filter(|value| !is_empty(value)) {
            self.line(format_args!("{name} = {value}"));
        }
    }

    /// `text`, or the variable `name` if a secret is in it.
    fn hide(&mut self, name: &str, text: &str) -> String {
        if self.secrets.redact(text) == text {
            return text.into();
        }
        let mut name = name.to_uppercase().replace('-', "_");
        // Two programs may each have a value of their own for one name.
        while self.variables.get(&name).is_some_and(|value| value != text) {
            name += "_2";
        }
        self.variables.insert(name.clone(), text.into());
        reference(&name)
    }

    fn hide_all(&mut self, values: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        values.iter().map(|(name, value)| (name.clone(), self.hide(name, value))).collect()
    }

    fn settings(&mut self, scenario: &Scenario, report: &Report) {
        let duration = |time: Duration| format!("{}ms", time.as_millis());
        self.key("protocol", scenario.revision.map(|it| it.to_string()));
        if let (None, Some(revision)) = (scenario.revision, report.revision) {
            self.comment("The revision is negotiated. To hold it at the one that was spoken:");
            self.comment(&format!("protocol = \"{revision}\""));
        }
        self.key("ready-timeout", scenario.ready_timeout.map(duration));
        self.key("date", scenario.date.map(format_date));
        self.key("auth", scenario.auth.map(|_| "oauth"));
        self.key("setup", scenario.setup.clone());
        self.key("assert", scenario.assert.clone());
        self.key("allow", Some(scenario.allow.clone()));
        self.key("deny", Some(scenario.deny.clone()));
        self.key("expect", Some(Vec::from_iter(scenario.expect.iter().map(ToString::to_string))));
        self.line("\n# These tell little of a program in this role, and each seed costs time.");
        self.line("[faults]");
        let left_out = scenario.faults.without.iter().map(ToString::to_string);
        self.key("without", Some(Vec::from_iter(left_out)));
    }

    fn nodes(&mut self, scenario: &Scenario) {
        match &scenario.client {
            Component::Program(program) => self.program("[client]", program),
            Component::Ours(client) if !client.headers.is_empty() => {
                let headers = self.hide_all(&client.headers);
                self.line("\n[client]");
                self.key("headers", Some(headers));
            }
            _ => {}
        }
        for program in scenario.proxies.iter().filter_map(Component::program) {
            self.program("[[proxy]]", program);
        }
        match &scenario.server {
            Component::Program(program) => self.program("[server]", program),
            Component::Ours(server) => {
                self.line("\n# The reference server.\n[server]\nreplies = \"varied\"");
                self.key("stdio", Some(server.stdio));
                self.key("url", server.url.clone());
                self.key("any-tool", Some(server.any_tool));
                self.key("conformance-fixtures", Some(server.conformance_fixtures));
            }
            _ => {}
        }
        for program in &scenario.sidecars {
            self.program("[[sidecar]]", program);
        }
    }

    fn program(&mut self, header: &str, program: &Program) {
        self.line(format_args!("\n{header}"));
        self.command(program);
    }

    fn command(&mut self, program: &Program) {
        let words = program.command.iter().map(|word| {
            let name = format!("ARGUMENT_{}", self.variables.len() + 1);
            self.hide(&name, word)
        });
        let (words, variables) = (Vec::from_iter(words), self.hide_all(&program.env));
        let url = program.url.as_ref().map(|url| self.hide("MCP_URL", url));
        let folder = self.here.join(program.folder.clone().unwrap_or_default());
        self.key("command", Some(words));
        self.key("env", Some(variables));
        self.key("url", url);
        self.key("host", program.host.map(|host| host.name()));
        self.key("folder", folder.to_str().filter(|folder| !folder.is_empty()));
    }

    fn apis(&mut self, scenario: &Scenario) {
        for api in &scenario.apis {
            self.line("\n[[api]]");
            self.key("origin", Some(api.origin.as_str()));
            match &api.answers {
                ApiAnswers::File(file) => self.key("file", self.here.join(file).to_str()),
                ApiAnswers::Mock(program) => self.command(program),
                _ => {}
            }
        }
    }

    fn survey(&mut self, scenario: &Scenario, report: &Report) {
        let Calls::Surveyed(tools) = &scenario.calls else { return };
        self.line(
            "\n# A calm run finds what there is to call, and the workloads follow from that.",
        );
        self.line("[survey]");
        self.key("all-tools", Some(tools.all));
        for tool in &tools.named {
            self.line("\n[[survey.tools]]");
            self.key("name", Some(tool.name.as_str()));
            if let Some(arguments) = tool.arguments.as_ref().and_then(|it| Value::try_from(it).ok())
            {
                self.line(format_args!("arguments = {arguments}"));
            }
        }
        for tool in &report.tools {
            self.line("");
            self.comment(&tool.to_string());
            if tool.status != ToolStatus::Tested
                && tools.named.iter().all(|it| it.name != tool.name)
            {
                let arguments = Value::try_from(&tool.arguments).ok();
                self.comment("[[survey.tools]]");
                self.comment(&format!("name = {}", Value::from(tool.name.as_str())));
                arguments.inspect(|it| self.comment(&format!("arguments = {it}")));
            }
        }
    }
}
