//! What ends the command without a summary.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use anstyle::AnsiColor;
use sim_core::report::printable;
use sim_mcp::scenario;
pub(crate) use sim_mcp::scenario::suggestion;

/// The exit statuses other than 0.
pub(crate) mod status {
    pub(crate) const FINDINGS: u8 = 1;
    pub(crate) const BAD_INPUT: u8 = 2;
    pub(crate) const UNSUPPORTED: u8 = 3;
    pub(crate) const INTERRUPTED: u8 = 130;
}

/// A message for standard error, and an exit status.
#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub(crate) status: u8,
    pub(crate) message: String,
}

impl Error {
    /// Bad usage or input.
    pub(crate) fn input(message: impl Display) -> Error {
        Error { status: status::BAD_INPUT, message: message.to_string() }
    }

    /// Something that cannot be simulated.
    pub(crate) fn unsupported(message: impl Display) -> Error {
        Error { status: status::UNSUPPORTED, message: message.to_string() }
    }

    /// Puts a file, a flag or the like before the message.
    pub(crate) fn at(self, place: impl Display) -> Error {
        Error { message: format!("{place}: {}", self.message), ..self }
    }

    /// Redacts `secrets` from the message.
    pub(crate) fn without(self, secrets: &scenario::Secrets) -> Error {
        Error { message: secrets.redact(&self.message), ..self }
    }

    /// Prints the message. Later lines are indented, so that quoted program output cannot be
    /// mistaken for a message of sim-mcp.
    pub(crate) fn report(&self) -> ExitCode {
        let red = AnsiColor::Red.on_default().bold();
        let lines: Vec<_> = self.message.lines().map(printable).collect();
        // If standard error is closed, the failure cannot be reported.
        let _ = writeln!(anstream::stderr(), "{red}error:{red:#} {}", lines.join("\n  "));
        ExitCode::from(self.status)
    }
}

impl From<sim_core::Error> for Error {
    fn from(error: sim_core::Error) -> Error {
        Error::input(error)
    }
}

impl From<scenario::Error> for Error {
    fn from(error: scenario::Error) -> Error {
        match error {
            scenario::Error::Unsupported { .. } => Error::unsupported(error),
            _ => Error::input(error),
        }
    }
}
