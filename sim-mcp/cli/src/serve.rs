//! `sim-mcp serve`: the reference server on real sockets or real stdio.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;

use sim_core::Node;
use sim_mcp::Revision;
use sim_mcp::proxy::Proxy;
use sim_mcp::server::Server;
use sim_net::bridge;
use sim_net::process::Command;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Serve HTTP instead of stdio, and print the URL. ADDR is IP:PORT, or a port on loopback;
    /// port 0 picks a free one
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "3000")]
    #[arg(value_parser = address)]
    http: Option<SocketAddr>,

    /// Put sim-mcp's proxy in front of the server
    #[arg(long)]
    proxy: bool,

    /// Speak only this revision (repeatable) [default: all five]
    #[arg(long = "protocol", value_name = "REVISION")]
    revisions: Vec<Revision>,

    /// Accept this name in the Host and Origin headers (repeatable)
    #[arg(long = "allow-host", value_name = "NAME", requires = "http")]
    hosts: Vec<String>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    address.map_err(|_| "expected a port, or an IP address and a port such as 127.0.0.1:3000")
}

pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    let (status, error) = match sim_core::block_on(serve(arguments)) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => (2, error.to_string()),
        Err(finding) => (3, finding.to_string()),
    };
    eprintln!("error: {error}");
    ExitCode::from(status)
}

async fn serve(arguments: &Arguments) -> io::Result<()> {
    let mut server = Server::new().conformance_fixtures().workload_tools().task_tools();
    if !arguments.revisions.is_empty() {
        server = server.revisions(arguments.revisions.iter().copied());
    }
    let server = arguments.hosts.iter().fold(server, Server::allow_host);
    match arguments.http {
        Some(address) => over_http(server, address, arguments.proxy).await,
        None => over_stdio(server, arguments.proxy).await,
    }
}

async fn over_stdio(server: Server, proxied: bool) -> io::Result<()> {
    let mut front = Command::new(server).name("server");
    if proxied {
        front = Command::new(Proxy::new(front)).name("proxy");
    }
    let status = bridge::stdio(&front).await?;
    let failure = || io::Error::other(format!("the server ended with {status}"));
    status.success().then_some(()).ok_or_else(failure)
}

async fn over_http(server: Server, address: SocketAddr, proxied: bool) -> io::Result<()> {
    // Session ids follow from the node's name. Those of an earlier launch must not come again.
    let name = format!("server-{:x}", RandomState::new().hash_one(()));
    Node::start(&name, move || server.serve_http("0.0.0.0:8000"));
    let mut front = format!("{name}:8000");
    sim_net::listening(&front).await?;
    if proxied {
        let upstream = format!("http://{front}/mcp");
        Node::start("proxy", move || Proxy::new(upstream.as_str()).serve_http("0.0.0.0:8000"));
        front = "proxy:8000".into();
        sim_net::listening(&front).await?;
    }
    let bound = bridge::listen(address, &front)?;
    writeln!(io::stdout(), "http://{bound}/mcp")?;
    std::future::pending().await
}
