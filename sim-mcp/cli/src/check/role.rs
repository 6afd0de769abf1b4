//! Checks a server, a client or a proxy: makes a scenario of the flags, and words its errors and
//! its advice in terms of them.

use std::time::UNIX_EPOCH;

use sim_core::time::format_date;
use sim_core::{Summary, Sweep};
use sim_mcp::harness::Role;
use sim_mcp::scenario::{self, Host, Program, Scenario};
use sim_mcp::{client, survey};
use sim_net::wall_clock;

use super::headers::Headers;
use super::{Arguments, Entry, name, tools, write};
use crate::error::Error;
use crate::program::Hosts;

const URL: &str = Program::URL;
const SERVER: &str = Program::SERVER;

pub(super) struct RoleCheck<'a> {
    pub(super) scenario: Scenario,
    /// The program's, as a file's name can hold it.
    pub(super) name: String,
    /// How the program is reached, or for a client how it reaches our server.
    pub(super) transport: &'static str,
    role: Role,
    arguments: &'a Arguments,
}

impl<'a> RoleCheck<'a> {
    pub(super) fn new(
        role: Role,
        arguments: &'a Arguments,
        headers: &Headers,
    ) -> Result<Self, Error> {
        let Entry { name, program, used } = arguments.entry()?;
        arguments.upstream.parse()?;
        if let Some(problem) = conflict(role, arguments, &program) {
            return Err(Error::input(problem));
        }
        let mut scenario = Scenario::check(role, program.clone(), arguments.tools.tools());
        arguments.upstream.add_to(&mut scenario, &program)?;
        arguments.side.add_to(&mut scenario)?;
        scenario.secrets.extend(used);
        headers.add_to(&mut scenario);
        arguments.flags.amend(&mut scenario);
        (scenario.ready_timeout, scenario.setup) =
            (arguments.ready_timeout, arguments.setup.clone());
        scenario.assert = arguments.assert.clone();
        let dials = role == Role::Client && !arguments.upstream.is_stdio(&program);
        let transport = if dials || program.url.is_some() { "http" } else { "stdio" };
        if let Some(path) = &arguments.write_scenario {
            write::check_possible(path, &scenario)?;
        }
        Ok(RoleCheck { scenario, name: name::for_file(&name), transport, role, arguments })
    }

    pub(super) fn run(&self, sweep: Sweep) -> Result<Summary, Error> {
        let mut hosts = Hosts::new(&self.scenario, "add --live");
        let report = hosts.run(sweep).map_err(|error| self.explain(error))?;
        let path = self.arguments.write_scenario.as_ref();
        let written = path.map(|path| write::write(path, &self.scenario, &report));
        let mut summary = report.summary;
        // The findings of a long sweep must not be lost with the file.
        match written {
            Some(Ok(notice)) => summary.notices.push(notice),
            Some(Err(error)) => summary.untested.push(error.message),
            None => {}
        }
        summary.notices.extend(tools::advice(&report.tools, hosts.are_contained()));
        if let Some(revision) = report.revision {
            summary.notices.push(format!("only revision {revision} was spoken; see --protocol"));
        }
        Ok(summary)
    }

    pub(super) fn explain(&self, error: scenario::Error) -> Error {
        match &error {
            scenario::Error::Survey { cause, port, output, .. } => Error::input(match cause {
                survey::Error::Unreachable(error) => {
                    let advice = self.advice(error, *port);
                    format!("cannot connect to the {}: {error}{advice}{output}", self.role)
                }
                survey::Error::UnknownTool { name, listed, .. } => tools::unknown(name, listed),
                survey::Error::NothingToCall(all) => tools::nothing_to_call(all),
                other => other.to_string(),
            }),
            scenario::Error::Unsupported { node: Some(_), .. }
                if self.arguments.host() != Some(Host::Live) =>
            {
                Error::unsupported(format!("{error}\nto run it in real time instead, add --live"))
            }
            _ => match error.place() {
                Some("auth") => Error::from(error).at("--auth"),
                Some(place) if place.starts_with("api.") => Error::from(error).at("--api"),
                Some(place) if place.starts_with("sidecar.") => Error::from(error).at("--sidecar"),
                _ if self.role == Role::Server => error.into(),
                Some("server.command") => Error::from(error).at("--upstream"),
                Some("server.url") => Error::from(error).at("--upstream-url"),
                _ => error.into(),
            },
        }
    }

    /// What to do about our client's failure to connect. The program listened on `port`.
    fn advice(&self, error: &client::Error, port: Option<u16>) -> String {
        match (error, port) {
            (client::Error::Status { status: 404 | 405, .. }, _) => {
                "; is the path of --url right?".into()
            }
            (client::Error::Status { status: 401 | 403, .. }, _) => {
                let date = self.scenario.date.unwrap_or(UNIX_EPOCH + wall_clock::DEFAULT_START);
                format!(
                    "; credentials go in --header, or see --auth. The program's clock starts at {}, so a token \
                     that was just made needs --date now",
                    format_date(date)
                )
            }
            (_, Some(port)) if self.arguments.url.is_none() => {
                format!("; it listens on port {port}, so add --url http://localhost:{port}/mcp")
            }
            (client::Error::Timeout(_), _) => {
                "; if it is slow to start, see --ready-timeout".into()
            }
            _ => String::new(),
        }
    }
}

/// What the command line has that does not go with its role.
fn conflict(role: Role, arguments: &Arguments, program: &Program) -> Option<String> {
    Some(match (role, program.mentions(URL), program.mentions(SERVER)) {
        _ if arguments.stall.is_some() => "--stall is for `check test`".into(),
        _ if arguments.test.are_given() => "--only and --cuts are for `check test`".into(),
        _ if !arguments.header.is_empty() && arguments.url.is_none() => {
            "--header is for a server or a proxy that listens at --url".into()
        }
        (Role::Server, ..) if arguments.upstream.is_given() => {
            "--upstream is for a client or a proxy".into()
        }
        (Role::Server, false, false) => return None,
        (Role::Server, ..) => format!("{URL} and {SERVER} are for a client or a proxy"),
        (_, true, true) => format!("the command may have {URL} or {SERVER}, but not both"),
        (_, false, false) if !arguments.upstream.is_fixed() => format!(
            "the {role} must be told where our server is: put {URL} or {SERVER} in its command, \
             as an argument or as in `env MCP_URL={URL} ...`; or, if its configuration names \
             the server, add --upstream-url or --upstream-stdio"
        ),
        (Role::Client, ..) if arguments.url.is_some() => {
            format!("--url is where a server or a proxy listens; a client is given {URL}")
        }
        (Role::Client, ..) if arguments.assert.is_some() => {
            "--assert is for a server or a proxy, whose calls our client makes".into()
        }
        (Role::Client, ..) if arguments.tools.names_any() => {
            "--tool is for a server or a proxy; a client chooses its own calls".into()
        }
        _ => return None,
    })
}
