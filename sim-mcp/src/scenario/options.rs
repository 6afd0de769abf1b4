//! The options of the built-in client, proxy and server.
//!
//! A table with `command` is never read as one of these. Each has that key all the same, so that
//! the message about an unknown key can suggest it.

use std::collections::BTreeMap;
use std::num::NonZeroU8;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use sim_net::process::{Command, ExitStatus, Process};

use super::optional_duration;
use crate::Revision;
use crate::client::{Builder, StandaloneStream};
use crate::harness::{Service, Upstream};
use crate::server::{Habits, NoStream, Replies, Routing, Server};

/// The options of our client. Each is that of [`Builder`] with the same name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ClientOptions {
    #[serde(rename = "command")]
    _command: IgnoredAny,
    /// Its timeout for connecting, and for each call on top of the time that the call is known to
    /// take.
    #[serde(deserialize_with = "optional_duration")]
    pub timeout: Option<Duration>,
    /// How long it allows for closing.
    #[serde(deserialize_with = "optional_duration")]
    pub close_timeout: Option<Duration>,
    /// How many times in a row it resumes a broken stream.
    pub reconnects: Option<u32>,
    /// What it does about the standalone GET stream.
    pub standalone_stream: Option<StandaloneStream>,
    /// Added to each HTTP request.
    pub headers: BTreeMap<String, String>,
}

impl ClientOptions {
    pub(super) fn builder(&self) -> Builder {
        let mut client = Builder::default();
        if let Some(timeout) = self.close_timeout {
            client = client.close_timeout(timeout);
        }
        if let Some(count) = self.reconnects {
            client = client.reconnects(count);
        }
        if let Some(stream) = self.standalone_stream {
            client = client.standalone_stream(stream);
        }
        self.headers.iter().fold(client, |client, (name, value)| client.header(name, value))
    }
}

/// The options of our proxy. See [`Proxy`](crate::proxy::Proxy).
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case", expecting = "a table")]
#[non_exhaustive]
pub struct ProxyOptions {
    #[serde(rename = "command")]
    _command: IgnoredAny,
    /// Whether it is reached over stdio, and not over HTTP.
    pub stdio: bool,
    /// How many spare connections it keeps.
    pub standby: Option<u8>,
    /// Whether a session stays with one replica.
    pub sticky: Option<bool>,
    /// How many bytes of a response it holds back.
    pub buffer: Option<usize>,
    /// How long it lets a response stay silent.
    #[serde(deserialize_with = "optional_duration")]
    pub idle_timeout: Option<Duration>,
    /// Added to each request that it sends.
    pub headers: BTreeMap<String, String>,
}

impl ProxyOptions {
    pub(super) fn service(&self, upstream: &Upstream) -> Service {
        let mut proxy = upstream.proxy();
        if let Some(count) = self.standby {
            proxy = proxy.standby(count.into());
        }
        if let Some(sticky) = self.sticky {
            proxy = proxy.sticky(sticky);
        }
        if let Some(bytes) = self.buffer {
            proxy = proxy.buffer(bytes);
        }
        if let Some(timeout) = self.idle_timeout {
            proxy = proxy.idle_timeout(timeout);
        }
        proxy = self.headers.iter().fold(proxy, |proxy, (name, value)| proxy.header(name, value));
        match self.stdio {
            true => Service::stdio(proxy.transport(upstream.transport())),
            false => proxy.into(),
        }
    }
}

/// The options of our server, which has the [stock tools](Server::workload_tools).
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ServerOptions {
    #[serde(rename = "command")]
    pub(super) _command: IgnoredAny,
    /// Whether it is reached over stdio, and not over HTTP.
    pub stdio: bool,
    /// A loopback URL at which it listens, so that a program's configuration can name it.
    pub url: Option<String>,
    /// How many copies to start.
    pub replicas: Option<NonZeroU8>,
    /// The revisions that it speaks, if not all.
    pub revisions: Option<Vec<Revision>>,
    /// How it answers a POST.
    pub replies: Option<Replies>,
    /// Which stream carries its requests to the client.
    pub routing: Option<Routing>,
    /// What becomes of a message for which no stream is open.
    pub no_stream: Option<NoStream>,
    /// How long it waits for the client's answer to a request.
    #[serde(deserialize_with = "optional_duration")]
    pub request_timeout: Option<Duration>,
    /// Whether it also has the [tools that run as tasks](Server::task_tools).
    pub tasks: bool,
    /// Whether it answers a call of any tool.
    pub any_tool: bool,
    /// Whether it also has the tools, resources and prompts of the official conformance suite.
    pub conformance_fixtures: bool,
}

impl ServerOptions {
    pub(super) fn service(&self, habits: Habits) -> Service {
        let mut server = Server::new().workload_tools();
        if let Some(revisions) = self.revisions.clone() {
            server = server.revisions(revisions);
        }
        if let Some(replies) = self.replies {
            server = server.replies(replies);
        }
        if let Some(routing) = self.routing {
            server = server.routing(routing);
        }
        if let Some(no_stream) = self.no_stream {
            server = server.no_stream(no_stream);
        }
        if let Some(timeout) = self.request_timeout {
            server = server.request_timeout(timeout);
        }
        if self.conformance_fixtures {
            server = server.conformance_fixtures();
        }
        if self.tasks {
            server = server.task_tools();
        }
        if self.any_tool {
            server = server.any_tool();
        }
        server = server.habits(habits);
        match self.url.as_ref().zip(self.port()) {
            Some((url, port)) => Service::http(listen(server, port), url),
            None if self.stdio => Service::stdio(server),
            None => server.into(),
        }
    }

    pub(super) fn port(&self) -> Option<u16> {
        url::Url::parse(self.url.as_ref()?).ok()?.port_or_known_default()
    }
}

/// Our server as a program that listens on `port` of every address.
fn listen(server: Server, port: u16) -> Command {
    Command::new(move |process: Process| {
        let serving = server.serve_http(format!("[::]:{port}"));
        async move {
            let _streams = process;
            ExitStatus::Code(serving.await.is_err().into())
        }
    })
}
