//! The reference server behind every kind of path.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use sim_core::Node;
use sim_core::time::sleep;
use sim_mcp::client::{Builder, Client, Endpoint, Error};
use sim_mcp::proxy::Proxy;
use sim_mcp::server::Server;
use sim_mcp::{Revision, Transport};
use sim_net::process::Command;

pub(crate) const SESSIONS: Revision = Revision::V2025_11_25;
pub(crate) const STATELESS: Revision = Revision::V2026_07_28;
pub(crate) const SERVER: &str = "http://server:8000/mcp";
pub(crate) const PROXY: &str = "http://proxy:8000/mcp";

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The calm run.
pub(crate) fn calm(test: impl Future<Output = ()> + 'static) {
    sim_core::block_on(test).unwrap();
}

pub(crate) fn server() -> Server {
    Server::new().workload_tools().conformance_fixtures()
}

pub(crate) fn start_server(name: &str, server: &Server) -> Node {
    let server = server.clone();
    Node::start(name, move || {
        let serving = server.serve_http("0.0.0.0:8000");
        async { serving.await.unwrap() }
    })
}

pub(crate) fn start_proxy(name: &str, proxy: Proxy) -> Node {
    Node::start(name, move || {
        let serving = proxy.serve_http("0.0.0.0:8000");
        async { serving.await.unwrap() }
    })
}

pub(crate) fn command(server: &Server) -> Command {
    Command::new(server.clone()).name("server")
}

pub(crate) async fn connect(revision: Revision, endpoint: impl Into<Endpoint>) -> Client {
    Client::builder().revision(revision).connect(endpoint).await.unwrap()
}

pub(crate) fn text(result: Result<Value, Error>) -> String {
    result.unwrap()["content"][0]["text"].as_str().unwrap().to_owned()
}

pub(crate) async fn assert_echoes(client: &Client) {
    assert_eq!(text(client.call_tool("echo", json!({"nonce": "hello"})).await), "hello");
}

/// The arguments of `slow` and `silent`.
pub(crate) fn taking(milliseconds: u64) -> Value {
    json!({"nonce": "done", "milliseconds": milliseconds})
}

/// A shared list, and a function that adds to it.
pub(crate) fn recorder<T>() -> (Rc<RefCell<Vec<T>>>, impl Fn(T) + Clone) {
    let list = Rc::new(RefCell::new(Vec::new()));
    (list.clone(), move |item| list.borrow_mut().push(item))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Path {
    Stdio,
    Http,
    Proxied,
    Chained,
    Balanced,
    HttpToStdio,
    StdioToHttp,
    StdioToStdio,
}

/// One way to reach a server.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Way {
    pub(crate) path: Path,
    pub(crate) transport: Transport,
    pub(crate) revision: Revision,
}

impl Way {
    pub(crate) fn all() -> Vec<Self> {
        use Path::*;
        let mut ways = Vec::new();
        for path in
            [Stdio, Http, Proxied, Chained, Balanced, HttpToStdio, StdioToHttp, StdioToStdio]
        {
            for &revision in Revision::ALL {
                let has_http = !matches!(path, Stdio | StdioToStdio);
                if revision != Revision::V2024_11_05 || !has_http {
                    ways.push(Self { path, transport: Transport::StreamableHttp, revision });
                }
                if has_http && [Revision::V2024_11_05, SESSIONS].contains(&revision) {
                    ways.push(Self { path, transport: Transport::HttpSse, revision });
                }
            }
        }
        ways
    }

    /// Starts the nodes, and returns where a client connects to.
    pub(crate) async fn start(self, server: &Server) -> Endpoint {
        let route = if self.transport == Transport::HttpSse { "sse" } else { "mcp" };
        let url = |host| format!("http://{host}:8000/{route}");
        let behind = |proxy| {
            start_proxy("proxy", proxy);
            url("proxy").into()
        };
        if !matches!(self.path, Path::Stdio | Path::HttpToStdio | Path::StdioToStdio) {
            start_server("server", server);
        }
        let endpoint = match self.path {
            Path::Stdio => command(server).into(),
            Path::Http => url("server").into(),
            Path::Proxied => behind(Proxy::new(SERVER)),
            Path::Chained => {
                start_proxy("inner", Proxy::new(SERVER).standby(2));
                behind(Proxy::new(url("inner")))
            }
            Path::Balanced => {
                start_server("replica", server);
                behind(Proxy::new(SERVER).replica(url("replica")))
            }
            Path::HttpToStdio => behind(Proxy::new(command(server))),
            Path::StdioToHttp => Command::new(Proxy::new(url("server")).transport(self.transport))
                .name("proxy")
                .into(),
            Path::StdioToStdio => Command::new(Proxy::new(command(server))).name("proxy").into(),
        };
        sleep(millis(10)).await;
        endpoint
    }

    pub(crate) fn client(self) -> Builder {
        Client::builder().revision(self.revision).transport(self.transport)
    }

    pub(crate) async fn connect(self, server: &Server) -> Client {
        self.client().connect(self.start(server).await).await.unwrap()
    }
}

/// The calm run of `test` in every way.
pub(crate) fn every_way<F: Future<Output = ()> + 'static>(test: impl Fn(Way) -> F) {
    for way in Way::all() {
        sim_core::block_on(test(way)).unwrap_or_else(|finding| panic!("{way:?}: {finding:?}"));
    }
}
