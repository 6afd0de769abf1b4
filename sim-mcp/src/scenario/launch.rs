//! The interface between a scenario and the hosts that can run programs.

use std::sync::Arc;

use sim_net::process::Command;

use super::{Error, Program};
use crate::harness::Upstream;

/// Makes the command that starts a program within a run. A client or a proxy is told what it is to
/// connect to.
pub type Start = Arc<dyn Fn(Option<&Upstream>) -> Command + Send + Sync>;

/// Knows how to run the programs of a scenario. A closure is one.
///
/// ```
/// use sim_mcp::scenario::{Program, Start};
/// use sim_mcp::server::Server;
/// use std::sync::Arc;
///
/// // Whatever the command line says, this starts a server of our own over stdio.
/// let launcher = |_: &Program| -> Result<Start, sim_mcp::scenario::Error> {
///     Ok(Arc::new(|_| Server::new().workload_tools().into()))
/// };
/// ```
pub trait Launcher {
    /// Gets ready to start `program` many times. It is called once, outside any run.
    ///
    /// # Errors
    /// If the program does not exist, or no host can run it.
    fn prepare(&self, program: &Program) -> Result<Start, Error>;
}

impl<F: Fn(&Program) -> Result<Start, Error>> Launcher for F {
    fn prepare(&self, program: &Program) -> Result<Start, Error> {
        self(program)
    }
}

/// The launcher for a scenario of built-in parts alone.
#[derive(Clone, Copy, Debug)]
pub struct NoPrograms;

impl Launcher for NoPrograms {
    fn prepare(&self, program: &Program) -> Result<Start, Error> {
        Err(Error::unsupported(format!("no launcher was given for {:?}", program.command)))
    }
}
