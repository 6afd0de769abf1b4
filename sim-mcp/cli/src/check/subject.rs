//! The program under test, and the world that is built around it.

use std::sync::Arc;
use std::time::Duration;

use sim_core::Node;
use sim_mcp::Revision;
use sim_mcp::check::Checker;
use sim_mcp::client::{Builder, Client};
use sim_mcp::harness::{Harness, Service};
use sim_mcp::server::{Replies, Server};
use sim_net::{Fault, Faults};

use super::headers::Headers;
use super::upstream::Upstream;
use super::{Arguments, Role, live, setup};
use crate::error::Error;
use crate::program::{Line, Program, SERVER, URL, limits};

/// Long enough to outlast the usual timeouts of a minute or five.
const LONGEST_DELAY: Duration = Duration::from_secs(330);
/// Longer than the minute that SDKs allow a call, so that the program's own timeouts get their say.
const TIMEOUT: Duration = Duration::from_secs(100);
const READY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Subject {
    pub(super) role: Role,
    pub(super) program: Arc<Program>,
    /// The revision that the user asked for.
    pub(super) revision: Option<Revision>,
    pub(super) listens: bool,
    pub(super) checker: Checker,
    pub(super) ready_timeout: Duration,
    pub(super) is_live: bool,
    upstream: Upstream,
    headers: Headers,
    setup: Option<String>,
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

pub(super) fn host(line: Line, url: Option<String>, is_live: bool) -> Result<Arc<Program>, Error> {
    let program =
        if is_live { Program::live(line, url) } else { Program::guest(line, url, "add --live") };
    program.map(Arc::new)
}

impl Subject {
    pub(super) fn new(
        role: Role,
        arguments: &Arguments,
        headers: &Headers,
    ) -> Result<Subject, Error> {
        let line = Line { words: arguments.command.clone(), ..Line::default() };
        if let Some(problem) = misfit(role, arguments, &line) {
            return Err(Error::input(problem));
        }
        let is_live = arguments.live;
        let upstream = Upstream::new(&arguments.upstream, &line, is_live)?;
        let checker = if is_live { live::checker() } else { Checker::new() };
        // Our client sees through a stream that ends without an answer, but common ones hang on it.
        let checker = arguments.flags.checker(checker.deny("proxy-fails-pending"));
        let trusts_server = role != Role::Server && upstream.is_ours();
        Ok(Subject {
            role,
            program: host(line, arguments.url.clone(), is_live)?,
            revision: arguments.flags.protocol,
            ready_timeout: arguments.ready_timeout.unwrap_or(READY_TIMEOUT),
            listens: arguments.url.is_some(),
            checker: if trusts_server { checker.trust("server") } else { checker },
            is_live,
            upstream,
            headers: headers.clone(),
            setup: arguments.setup.clone(),
        })
    }

    /// How the program is reached, or for a client how it reaches our server.
    pub(super) fn transport_name(&self) -> &'static str {
        let dials = self.role == Role::Client && !self.upstream.is_stdio;
        if self.listens || dials { "http" } else { "stdio" }
    }

    /// Our client, with the user's headers.
    pub(super) fn client(&self) -> Builder {
        self.headers.client(Client::builder())
    }

    /// The services of the current run, with their faults and the checker.
    pub(super) fn harness(&self) -> Harness {
        self.headers.hide();
        self.setup.iter().for_each(|line| setup::run(line));
        let harness = match self.role {
            Role::Server => Harness::new(self.program.service(None)),
            Role::Client => Harness::new(self.upstream()),
            Role::Proxy => {
                let program = self.program.clone();
                Harness::new(self.upstream()).proxy(move |upstream| program.service(Some(upstream)))
            }
        };
        let role = self.role;
        let (harness, longest_delay) = match self.is_live {
            true => (harness.timeout(limits::TIMEOUT), limits::LONGEST_DELAY),
            false => (harness.timeout(TIMEOUT), LONGEST_DELAY),
        };
        let harness = harness.client(self.client());
        let harness = harness.checker(self.checker.clone()).ready_timeout(self.ready_timeout);
        harness
            .revision(self.revision)
            .on_start(move || sim_net::allow(faults(role).longest_delay(longest_delay)))
    }

    /// The server for a client or a proxy to connect to.
    fn upstream(&self) -> Service {
        let mut server = Server::new().workload_tools().replies(Replies::Varied);
        if self.role == Role::Client {
            server = server.conformance_fixtures().any_tool();
            server =
                self.revision.into_iter().fold(server, |server, only| server.revisions([only]));
        }
        self.upstream.service(server)
    }
}

/// What the command line has that does not go with its role.
fn misfit(role: Role, arguments: &Arguments, line: &Line) -> Option<String> {
    let name = role.name();
    Some(match (role, line.mentions(URL), line.mentions(SERVER)) {
        _ if arguments.stall.is_some() => "--stall is for `check test`".into(),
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
            "the {name} must be told where our server is: put {URL} or {SERVER} in its command, \
             as an argument or as in `env MCP_URL={URL} ...`; or, if its configuration names \
             the server, add --upstream-url or --upstream-stdio"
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
    let idle = [Fault::SlowDns, Fault::SlowConnection, Fault::Outage, Fault::Stall, Fault::Crash];
    let faults = idle.into_iter().fold(Faults::all(), Faults::without);
    if role == Role::Server {
        return faults.without(Fault::Kill).without(Fault::SlowStart);
    }
    // Over stdio our server has no node yet, and is killed instead.
    Node::find("server").into_iter().fold(faults, Faults::crashing)
}
