//! Standard output.

use std::io::{self, ErrorKind, Write};

use anstream::{AutoStream, ColorChoice};
use sim_core::report::Style;

use crate::error::Error;

const NARROWEST: usize = 40;
const WIDEST: usize = 160;

/// The width and the colours that suit standard output.
pub(crate) fn style() -> Style {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let actual = || terminal_size::terminal_size_of(io::stdout()).map(|size| size.0.0.into());
    let mut style = Style::default();
    style.width = asked.or_else(actual).unwrap_or(style.width).clamp(NARROWEST, WIDEST);
    style.color = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
    style
}

/// Writes to standard output. A reader that has gone, as `head` does, is no error.
pub(crate) fn print(text: &str) -> Result<(), Error> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::input(error).at("cannot write to standard output"))
        }
        _ => Ok(()),
    }
}
