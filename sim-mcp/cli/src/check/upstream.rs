//! The flags for the server behind a proxy, or the one that a client calls.

use sim_mcp::scenario::{Component, Program, Scenario};

use super::http_url;
use crate::error::Error;
use crate::program::live::loopback;

const URL: &str = Program::URL;
const SERVER: &str = Program::SERVER;

#[derive(clap::Args)]
#[command(next_help_heading = "The server behind a proxy or a client")]
pub(super) struct Options {
    /// Use this server of your own in place of ours, as in 'PORT=3001 node server.js'
    #[arg(long, value_name = "COMMAND")]
    upstream: Option<String>,

    /// Where that server listens, or where ours is to, so that a configuration file can name it
    #[arg(long, value_name = "URL")]
    upstream_url: Option<String>,

    /// Offer it over stdio as the command `server`, so that a configuration file can name it
    #[arg(long, conflicts_with_all = ["upstream_url", "live"])]
    upstream_stdio: bool,
}

/// A command line, with any `NAME=VALUE` before it.
pub(super) fn program(text: &str) -> Result<Program, String> {
    let words = shlex::split(text).ok_or("a quote is not closed")?;
    let assignment = |word: &String| {
        let (name, value) = word.split_once('=').filter(|(name, _)| !name.contains('/'))?;
        Some((name.to_owned(), value.to_owned()))
    };
    let variables: Vec<_> = words.iter().map_while(assignment).collect();
    let mut program = Program::new(&words[variables.len()..]);
    program.env.extend(variables);
    Ok(program)
}

fn local_url(text: &str) -> Result<String, String> {
    let url = http_url(text)?;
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

    pub(super) fn is_stdio(&self, front: &Program) -> bool {
        self.upstream_stdio || front.mentions(SERVER)
    }

    /// The parser of the command line would repeat a secret in its error.
    pub(super) fn parse(&self) -> Result<(Option<Program>, Option<String>), Error> {
        let program = self.upstream.as_deref().map(program).transpose();
        let url = self.upstream_url.as_deref().map(local_url).transpose();
        Ok((
            program.map_err(|problem| Error::input(problem).at("--upstream"))?,
            url.map_err(|problem| Error::input(problem).at("--upstream-url"))?,
        ))
    }

    /// Sets the server of `scenario`, to which `front` connects.
    pub(super) fn add_to(&self, scenario: &mut Scenario, front: &Program) -> Result<(), Error> {
        let (program, url) = self.parse()?;
        if let Some(problem) = self.conflict(front) {
            return Err(Error::input(problem));
        }
        if let Some(mut program) = program {
            (program.url, program.host) = (url, front.host);
            scenario.server = Component::Program(program);
        } else if let Component::Ours(options) = &mut scenario.server {
            (options.url, options.stdio) = (url, self.is_stdio(front));
        }
        Ok(())
    }

    /// What does not go with `front`.
    fn conflict(&self, front: &Program) -> Option<String> {
        let (is_ours, has_url) = (self.upstream.is_none(), self.upstream_url.is_some());
        Some(if has_url && front.mentions(SERVER) {
            format!("{SERVER} starts the server over stdio, so it has no --upstream-url")
        } else if self.upstream_stdio && front.is_live() {
            format!("a live program cannot find --upstream-stdio; give it {SERVER}")
        } else if self.upstream_stdio && front.mentions(URL) {
            format!("with --upstream-stdio the server has no {URL}")
        } else if !is_ours && !has_url && front.mentions(URL) {
            format!("say where --upstream listens with --upstream-url, or use {SERVER} for stdio")
        } else if !is_ours && has_url && front.is_live() && !front.mentions(URL) {
            format!("a live program would reach --upstream directly, and unseen; give it {URL}")
        } else {
            return None;
        })
    }
}
