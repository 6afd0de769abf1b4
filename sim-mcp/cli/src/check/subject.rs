//! The program under test, and the world that is built around it.

use std::sync::Arc;
use std::time::Duration;

use sim_core::Node;
use sim_mcp::Revision;
use sim_mcp::check::Checker;
use sim_mcp::harness::{Harness, Service};
use sim_mcp::server::{Replies, Server};
use sim_net::{Fault, Faults};

use super::{Arguments, Role};
use crate::error::Error;
use crate::program::{Line, Program, SERVER, URL};

/// Long enough to outlast the usual timeouts of a minute or five.
const LONGEST_DELAY: Duration = Duration::from_secs(330);
const READY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Subject {
    pub(super) role: Role,
    pub(super) program: Arc<Program>,
    /// The revision that the user asked for.
    pub(super) revision: Option<Revision>,
    pub(super) listens: bool,
    pub(super) checker: Checker,
    pub(super) ready_timeout: Duration,
}

/// Reads `--url`.
pub(super) fn url(text: &str) -> Result<String, String> {
    let uri = text.parse::<http::Uri>().ok().filter(|uri| uri.scheme_str() == Some("http"));
    let has_good_port = |uri: &http::Uri| {
        uri.port_u16().is_some() || uri.authority().map(|it| it.as_str()) == uri.host()
    };
    let uri = uri.filter(has_good_port).map(|uri| uri.to_string());
    uri.ok_or("expected a plain HTTP URL, such as http://localhost:8000/mcp".into())
}

impl Subject {
    pub(super) fn new(arguments: &Arguments) -> Result<Subject, Error> {
        let line = Line { words: arguments.command.clone(), ..Line::default() };
        if let Some(problem) = misfit(arguments, &line) {
            return Err(Error::input(problem));
        }
        let checker = arguments.flags.checker(Checker::new());
        Ok(Subject {
            role: arguments.role,
            program: Arc::new(Program::guest(line, arguments.url.clone(), "add --live")?),
            revision: arguments.flags.protocol,
            ready_timeout: READY_TIMEOUT,
            listens: arguments.url.is_some(),
            checker: if arguments.role == Role::Server { checker } else { checker.trust("server") },
        })
    }

    /// How the program is reached, or for a client how it reaches our server.
    pub(super) fn transport_name(&self) -> &'static str {
        let dials = self.role == Role::Client && self.program.line.mentions(URL);
        if self.listens || dials { "http" } else { "stdio" }
    }

    /// The services of a run, with their faults and the checker.
    pub(super) fn harness(&self) -> Harness {
        let harness = match self.role {
            Role::Server => Harness::new(self.program.service(None)),
            Role::Client => Harness::new(self.upstream()),
            Role::Proxy => {
                let program = self.program.clone();
                Harness::new(self.upstream()).proxy(move |upstream| program.service(Some(upstream)))
            }
        };
        let role = self.role;
        let harness = harness.checker(self.checker.clone()).ready_timeout(self.ready_timeout);
        harness.revision(self.revision).on_start(move || sim_net::allow(faults(role)))
    }

    /// Our server, for a client or a proxy to connect to.
    fn upstream(&self) -> Service {
        let mut server = Server::new().workload_tools().replies(Replies::Varied);
        if self.role == Role::Client {
            server = server.conformance_fixtures().any_tool();
            server =
                self.revision.into_iter().fold(server, |server, only| server.revisions([only]));
        }
        if self.program.line.mentions(SERVER) { Service::stdio(server) } else { server.into() }
    }
}

/// What the command line has that does not go with its role.
fn misfit(arguments: &Arguments, line: &Line) -> Option<String> {
    let role = arguments.role.name();
    Some(match (arguments.role, line.mentions(URL), line.mentions(SERVER)) {
        (Role::Server, false, false) => return None,
        (Role::Server, ..) => format!("{URL} and {SERVER} are for a client or a proxy"),
        (_, true, true) => format!("the command may have {URL} or {SERVER}, but not both"),
        (_, false, false) => format!(
            "the {role} must be told where our server is: put {URL} or {SERVER} in its command, \
             as an argument or as in `env MCP_URL={URL} ...`"
        ),
        (Role::Client, ..) if arguments.url.is_some() => {
            format!("--url is where a server or a proxy listens; a client is given {URL}")
        }
        (Role::Client, ..) if arguments.tools.names_any() => {
            "--tool is for a server or a proxy; a client chooses its own calls".into()
        }
        _ => return None,
    })
}

/// Seeds are dear, so these are only the faults that tell something of a program in this role.
fn faults(role: Role) -> Faults {
    let idle = [Fault::SlowDns, Fault::SlowConnection, Fault::Stall, Fault::Crash];
    let faults = idle.into_iter().fold(Faults::all(), Faults::without).longest_delay(LONGEST_DELAY);
    if role == Role::Server {
        return faults.without(Fault::Outage).without(Fault::Kill).without(Fault::SlowStart);
    }
    // Over stdio our server has no node yet, and is killed instead.
    Node::find("server").into_iter().fold(faults, Faults::crashing)
}
