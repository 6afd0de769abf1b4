//! Scripted peers: a list of who sends what when, played as real bytes under the checker.
//!
//! Steps are 10 ms apart, so each message has arrived and been read before the next step, unless
//! [`Script::at_once`] makes them cross. The headers that the revision wants are filled in, and so
//! are the `_meta` and `resultType` of the stateless era.

mod exchanges;
mod stage;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use sim_core::{Finding, Level};
use sim_mcp::Revision;
use sim_mcp::check::{Checker, NotedCall};

use self::stage::{Action, Stage};
use crate::messages::{
    SESSION, Value, discover, discovered, initialize, initialized, stateless, welcome,
};

type Name = &'static str;

/// Begins the line of a test's output that names a rule which a script broke as it should.
pub(crate) const FOUND: &str = "found: ";

#[derive(Clone, Copy)]
enum Transport {
    Stdio,
    HttpSse,
    StreamableHttp,
}

#[derive(Clone)]
struct Hop {
    client: Name,
    server: Name,
    transport: Transport,
    revision: Revision,
    /// What the last handshake settled, for the headers of later requests.
    session: Option<String>,
    is_agreed: bool,
}

impl Hop {
    /// The name of the stream of HTTP+SSE.
    fn stream(&self) -> String {
        format!("{} to {}", self.server, self.client)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Script {
    hops: Vec<Hop>,
    current: usize,
    /// The hop of each named exchange.
    exchanges: BTreeMap<String, usize>,
    /// Each action with the pause that follows it.
    steps: Vec<(Action, Duration)>,
    ignored: Vec<Name>,
    sessions: usize,
}

impl Script {
    pub(crate) fn new() -> Self {
        // Most scripts answer every request with `{}`.
        Self::default().ignoring("result-shape")
    }

    /// Reports the results that lack what their method requires.
    pub(crate) fn judging_shapes(mut self) -> Self {
        self.ignored.retain(|rule| *rule != "result-shape");
        self
    }

    /// `client` and `server` over Streamable HTTP.
    pub(crate) fn http(revision: Revision) -> Self {
        Self::new().over_http("client", "server", revision)
    }

    /// `client` and `server` over HTTP+SSE.
    pub(crate) fn sse(revision: Revision) -> Self {
        Self::new().over_sse("client", "server", revision)
    }

    /// `client` and its child `server`.
    pub(crate) fn stdio(revision: Revision) -> Self {
        Self::new().over_stdio("client", "server", revision)
    }

    pub(crate) fn over_http(self, client: Name, server: Name, revision: Revision) -> Self {
        self.over(Transport::StreamableHttp, client, server, revision)
    }

    pub(crate) fn over_sse(self, client: Name, server: Name, revision: Revision) -> Self {
        self.over(Transport::HttpSse, client, server, revision)
    }

    pub(crate) fn over_stdio(self, client: Name, server: Name, revision: Revision) -> Self {
        self.over(Transport::Stdio, client, server, revision)
    }

    /// Adds a hop and makes it the current one.
    fn over(
        mut self,
        transport: Transport,
        client: Name,
        server: Name,
        revision: Revision,
    ) -> Self {
        self.current = self.hops.len();
        self.hops.push(Hop {
            client,
            server,
            transport,
            revision,
            session: None,
            is_agreed: false,
        });
        match transport {
            Transport::Stdio => self.step(Action::Spawn { client, server }),
            _ => self.step(Action::Listen { client, server }),
        }
    }

    /// Makes another hop the current one.
    pub(crate) fn hop(mut self, client: Name, server: Name) -> Self {
        let is_it = |hop: &Hop| (hop.client, hop.server) == (client, server);
        self.current = self.hops.iter().rposition(is_it).expect("the hop was added");
        self
    }

    fn here(&self) -> Hop {
        self.hops[self.current].clone()
    }

    fn step(mut self, action: Action) -> Self {
        self.steps.push((action, Duration::from_millis(10)));
        self
    }

    /// The whole handshake under the id 0, or discovery in the stateless era. Over Streamable HTTP
    /// the sessions of a script are `s1`, `s2` and so on.
    pub(crate) fn handshake(self) -> Self {
        let Hop { transport, revision, .. } = self.here();
        match (revision.is_stateless(), transport) {
            (false, _) => self.greet(initialize(revision), welcome(revision)).client(initialized()),
            (true, Transport::Stdio) => self.client(discover(0)).server(discovered(0)),
            (true, _) => self.post("discover", discover(0)).json("discover", discovered(0)),
        }
    }

    /// The first two messages of a handshake.
    pub(crate) fn greet(mut self, request: Value, response: Value) -> Self {
        self.sessions += 1;
        let session = format!("s{}", self.sessions);
        let hop = &mut self.hops[self.current];
        (hop.session, hop.is_agreed) = (None, false);
        let mut script = match hop.transport {
            Transport::Stdio => self.client(request).server(response),
            Transport::HttpSse => self.open_endpoint(&session).client(request).server(response),
            _ => self
                .post("initialize", request)
                .json("initialize", response)
                .header(SESSION, &session),
        };
        let hop = &mut script.hops[script.current];
        (hop.session, hop.is_agreed) = (Some(session), true);
        script
    }

    /// The client sends a line, or a POST that gets 202.
    pub(crate) fn client(self, message: Value) -> Self {
        let hop = self.here();
        match hop.transport {
            Transport::Stdio => self.client_text(&format!("{}\n", complete(&hop, message))),
            _ => self.post("accepted", message).status("accepted", 202),
        }
    }

    /// The server sends a line, or an event on the stream of HTTP+SSE.
    pub(crate) fn server(self, message: Value) -> Self {
        let hop = self.here();
        match hop.transport {
            Transport::Stdio => self.server_text(&format!("{}\n", complete(&hop, message))),
            _ => self.event(&hop.stream(), message),
        }
    }

    /// The client writes this to the server's stdin.
    pub(crate) fn client_text(self, text: &str) -> Self {
        let name = self.here().server.to_owned();
        self.step(Action::Write { name, by_server: false, text: text.to_owned() })
    }

    /// The server writes this to its stdout.
    pub(crate) fn server_text(self, text: &str) -> Self {
        let name = self.here().server.to_owned();
        self.step(Action::Write { name, by_server: true, text: text.to_owned() })
    }

    /// The next step follows without a pause, so that the two cross.
    pub(crate) fn at_once(self) -> Self {
        self.wait(Duration::ZERO)
    }

    /// The next step follows after this long.
    pub(crate) fn wait(mut self, pause: Duration) -> Self {
        self.steps.last_mut().expect("a script starts with a hop").1 = pause;
        self
    }

    /// The client closes the connection of an exchange, or the pipes of the child with that name.
    pub(crate) fn hang_up(self, name: &str) -> Self {
        self.step(Action::Close { name: name.to_owned(), by_server: false })
    }

    /// The server closes the connection of an exchange, or the child with that name its pipes.
    pub(crate) fn abort(self, name: &str) -> Self {
        self.step(Action::Close { name: name.to_owned(), by_server: true })
    }

    /// A fault cuts every connection of the current hop.
    pub(crate) fn cut(self) -> Self {
        self.link(|link| link.cut())
    }

    /// Acts on the link of the current hop.
    pub(crate) fn link(self, action: impl Fn(sim_net::Link) -> sim_net::Link + 'static) -> Self {
        let Hop { client, server, .. } = self.here();
        self.then(move || _ = action(sim_net::link(stage::node(client), stage::node(server))))
    }

    pub(crate) fn stall(self, node: Name, duration: Duration) -> Self {
        self.then(move || stage::node(node).stall(duration))
    }

    pub(crate) fn crash(self, node: Name) -> Self {
        self.then(move || stage::node(node).crash())
    }

    /// The node leaves whatever arrives from now on unread.
    pub(crate) fn stop_reading(self, node: Name) -> Self {
        self.step(Action::StopReading(node))
    }

    /// The node's program ends with this status.
    pub(crate) fn exit(self, node: Name, status: i32) -> Self {
        self.step(Action::Exit(node, status))
    }

    /// Runs any code as a step, on the node `main`.
    pub(crate) fn then(self, action: impl Fn() + 'static) -> Self {
        self.step(Action::Run(Rc::new(action)))
    }

    /// The client of the current hop begins an operation, which [`Script::returns`] ends.
    pub(crate) fn calls(self, begin: impl Fn() -> NotedCall + Clone + 'static) -> Self {
        let client = self.here().client;
        self.then(move || {
            let begin = begin.clone();
            stage::node(client).spawn(async move { open_calls().borrow_mut().push(begin()) });
        })
    }

    /// The latest open operation ends with this outcome.
    pub(crate) fn returns(self, outcome: fn(NotedCall)) -> Self {
        self.then(move || outcome(open_calls().borrow_mut().pop().expect("a call is open")))
    }

    /// Leaves out the findings of a rule that the script cannot help breaking too.
    pub(crate) fn ignoring(mut self, rule: Name) -> Self {
        self.ignored.push(rule);
        self
    }

    /// Plays the script.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let outcome = sim_core::run(0, || async {
            Checker::new().start();
            Stage::default().play(&self.steps).await;
        });
        let mut findings = outcome.findings;
        findings.retain(|finding| !self.ignored.iter().any(|rule| finding.rule == *rule));
        findings
    }

    /// Plays the script with no checker.
    pub(crate) fn transcript(&self) -> String {
        let play = async {
            let transcript = sim_mcp::wire::Transcript::record();
            Stage::default().play(&self.steps).await;
            transcript.to_string()
        };
        sim_core::block_on(play).unwrap()
    }

    #[track_caller]
    fn finds(&self, expected: &[(&str, Option<&str>, Level)]) {
        let findings = self.findings();
        let found = findings.iter().map(|it| (&*it.rule, it.party.as_deref(), it.level));
        let mut found: Vec<_> = found.collect();
        found.dedup();
        assert_eq!(found, expected, "{findings:#?}");
        found.iter().for_each(|(rule, ..)| println!("{FOUND}{rule}"));
    }

    /// The only finding is an error of this rule, by this party.
    #[track_caller]
    pub(crate) fn breaks(self, rule: &str, party: &str) {
        self.finds(&[(rule, Some(party), Level::Error)]);
    }

    /// The only finding is a warning of this rule, about this party.
    #[track_caller]
    pub(crate) fn warns(self, rule: &str, party: &str) {
        self.finds(&[(rule, Some(party), Level::Warning)]);
    }

    #[track_caller]
    pub(crate) fn is_legal(&self) {
        self.finds(&[]);
    }
}

fn open_calls() -> Rc<RefCell<Vec<NotedCall>>> {
    sim_core::ext::local()
}

fn complete(hop: &Hop, message: Value) -> Value {
    let is_handshake =
        message["method"] == "initialize" || message["result"]["protocolVersion"].is_string();
    if hop.revision.is_stateless() && !is_handshake { stateless(message) } else { message }
}
