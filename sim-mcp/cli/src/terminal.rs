//! Standard output, the progress bar and Ctrl-C.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::SIGINT;
use signal_hook::flag;
use sim_core::Progress;
use sim_core::report::Style;

use crate::error::{Error, status};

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

/// A flag that the first Ctrl-C sets. The second ends the process.
pub(crate) fn interruption() -> Result<Arc<AtomicBool>, Error> {
    let pressed = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(SIGINT, status::INTERRUPTED.into(), pressed.clone())
        .and_then(|_| flag::register(SIGINT, pressed.clone()))
        .map_err(|error| Error::unsupported(error).at("cannot handle Ctrl-C"))?;
    Ok(pressed)
}

/// An observer that draws a sweep's progress on standard error, if that is a terminal.
/// The bar is cleared when the observer is dropped.
pub(crate) fn progress_bar() -> impl Fn(Progress) + Send + Sync {
    let look = |template| ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.set_style(look("{spinner} {elapsed} {wide_msg}"));
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    move |progress| match progress {
        _ if bar.is_hidden() => {}
        Progress::Seeds { done, total, failed, .. } => {
            if let Some(total) = total.filter(|_| bar.length().is_none()) {
                bar.set_length(total);
                bar.set_style(look("{spinner} {elapsed} {wide_bar} {msg}"));
            }
            bar.set_position(done);
            let of = total.map(|total| format!(" of {total}")).unwrap_or_default();
            bar.set_message(format!("{done}{of} seeds, {failed} failed"));
        }
        Progress::Shrinking { seed, .. } => bar.set_message(format!("shrinking seed {seed}")),
        _ => {}
    }
}
