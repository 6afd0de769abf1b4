//! The server behind a proxy, or the one that a client calls: which it is, and where.

use std::sync::Arc;

use http::Uri;
use sim_mcp::harness::Service;
use sim_mcp::server::Server;
use sim_net::process::{Command, ExitStatus, Process};

use super::subject;
use crate::error::Error;
use crate::program::live::loopback;
use crate::program::{Line, Program, SERVER, URL};

/// Where our server answers.
const PATHS: [&str; 2] = ["/mcp", "/sse"];

#[derive(clap::Args)]
#[command(next_help_heading = "The server behind a proxy or a client")]
pub(super) struct Options {
    /// Use this server of your own in place of ours, as in 'PORT=3001 node server.js'
    #[arg(long, value_name = "COMMAND", value_parser = line)]
    upstream: Option<Line>,

    /// Where that server listens, or where ours is to, so that a configuration file can name it
    #[arg(long, value_name = "URL", value_parser = local_url)]
    upstream_url: Option<String>,

    /// Offer it over stdio as the command `server`, so that a configuration file can name it
    #[arg(long, conflicts_with_all = ["upstream_url", "live"])]
    upstream_stdio: bool,
}

pub(super) struct Upstream {
    /// `None` for our own server.
    program: Option<Arc<Program>>,
    url: Option<String>,
    pub(super) is_stdio: bool,
}

fn line(text: &str) -> Result<Line, String> {
    let mut words = shlex::split(text).ok_or("a quote is not closed")?;
    let assignment = |word: &String| {
        let (name, value) = word.split_once('=').filter(|(name, _)| !name.contains('/'))?;
        Some((name.to_owned(), value.to_owned()))
    };
    let variables: Vec<_> = words.iter().map_while(assignment).collect();
    words.drain(..variables.len());
    Ok(Line { words, variables: variables.into_iter().collect(), folder: None })
}

fn local_url(text: &str) -> Result<String, String> {
    let url = subject::url(text)?;
    loopback(&url).map(|_| url).ok_or("the host must be localhost or a loopback address".into())
}

impl Options {
    pub(super) fn is_given(&self) -> bool {
        self.upstream.is_some() || self.is_fixed()
    }

    /// Whether a program can find the server without a placeholder.
    pub(super) fn is_fixed(&self) -> bool {
        self.upstream_url.is_some() || self.upstream_stdio
    }

    /// What does not go with `front`, the command that connects to the server.
    fn misfit(&self, front: &Line, is_live: bool) -> Option<String> {
        let (is_ours, url) = (self.upstream.is_none(), self.upstream_url.as_ref());
        let path = url.and_then(|url| Some(url.parse::<Uri>().ok()?.path().to_owned()));
        Some(if url.is_some() && front.mentions(SERVER) {
            format!("{SERVER} starts the server over stdio, so it has no --upstream-url")
        } else if self.upstream_stdio && front.mentions(URL) {
            format!("with --upstream-stdio the server has no {URL}")
        } else if is_ours && path.is_some_and(|path| !PATHS.contains(&&*path)) {
            format!("--upstream-url: our server answers at {}", PATHS.join(" and "))
        } else if !is_ours && url.is_none() && front.mentions(URL) {
            format!("say where --upstream listens with --upstream-url, or use {SERVER} for stdio")
        } else if !is_ours && url.is_some() && is_live && !front.mentions(URL) {
            format!("a live program would reach --upstream directly, and unseen; give it {URL}")
        } else {
            return None;
        })
    }
}

impl Upstream {
    pub(super) fn new(given: &Options, front: &Line, is_live: bool) -> Result<Upstream, Error> {
        if let Some(problem) = given.misfit(front, is_live) {
            return Err(Error::input(problem));
        }
        let url = given.upstream_url.clone();
        let program = given.upstream.clone().map(|line| subject::host(line, url.clone(), is_live));
        let program = program.transpose().map_err(|error| error.at("--upstream"))?;
        Ok(Upstream { program, url, is_stdio: given.upstream_stdio || front.mentions(SERVER) })
    }

    pub(super) fn is_ours(&self) -> bool {
        self.program.is_none()
    }

    /// The user's server, or else `ours`.
    pub(super) fn service(&self, ours: Server) -> Service {
        if let Some(program) = &self.program {
            return program.service(None);
        }
        let fixed = self.url.as_ref().and_then(|url| Some((url, loopback(url)?[0].port())));
        let Some((url, port)) = fixed else {
            return if self.is_stdio { Service::stdio(ours) } else { ours.into() };
        };
        let serve = move |process: Process| {
            let serving = ours.serve_http(format!("[::]:{port}"));
            async move {
                let _streams = process;
                ExitStatus::Code(serving.await.is_err().into())
            }
        };
        Service::http(Command::new(serve), url)
    }
}
