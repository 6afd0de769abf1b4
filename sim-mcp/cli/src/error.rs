//! What ends the command without a summary.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use anstyle::AnsiColor;
use sim_core::report::printable;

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

    /// Prints the message. Its later lines are indented, so that none can pass for one of ours.
    pub(crate) fn report(&self) -> ExitCode {
        let red = AnsiColor::Red.on_default().bold();
        let lines: Vec<_> = self.message.lines().map(printable).collect();
        // There is nowhere left to say that this failed.
        let _ = writeln!(anstream::stderr(), "{red}error:{red:#} {}", lines.join("\n  "));
        ExitCode::from(self.status)
    }
}

impl From<sim_core::Error> for Error {
    fn from(error: sim_core::Error) -> Error {
        Error::input(error)
    }
}

/// "; did you mean `x`?" if one of `known` is like `word`, and else nothing.
pub(crate) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LEAST_LIKENESS: f64 = 0.75;
    // Longer words are no typing mistakes, and comparing them would be slow.
    let word: String = word.to_lowercase().chars().take(100).collect();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&word, name), name));
    let best = scored.filter(|it| it.0 >= LEAST_LIKENESS).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}
