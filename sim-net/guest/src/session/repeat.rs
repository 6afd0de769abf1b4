//! Hints for the `nondeterminism` finding of a run with guests.

use std::cell::Cell;
use std::path::Path;

use sim_core::{Node, ext};

use crate::launch::Language;
use crate::real::Scratch;

const PYTHON: &str = "in Python these are not simulated: the clocks, entropy and threads of native \
    extensions; addresses, as in `id()`, `threading.get_ident()` and the default `repr`; file times; /proc. Keep them out of \
    what the program sends";
const NODE: &str = "in Node these are not simulated: keys and signatures from OpenSSL; native \
    addons; heap and event-loop statistics; file times; /proc. Keep them out of what the program \
    sends";
/// Files in these hold nothing from one run to the next.
const STATELESS_FOLDERS: [&str; 2] = ["/dev", "/proc"];
const MOST_FILES_NAMED: usize = 5;

#[derive(Default)]
struct FilesNamed(Cell<usize>);

/// Gives the advice for a guest that is starting.
pub(super) fn advise(language: Language) {
    ext::nondeterminism_hint(match language {
        Language::Python => PYTHON,
        Language::Node => NODE,
    });
}

/// Checks a file that the current guest is about to change. If the file outlasts the run, this
/// fails when `is_refused`, and otherwise records it as a likely cause of nondeterminism.
pub(super) fn before_change(
    path: &Path,
    scratch: &Scratch,
    is_refused: bool,
) -> Result<(), String> {
    let mut harmless = STATELESS_FOLDERS.into_iter().chain([scratch.real()]);
    if harmless.any(|folder| path.starts_with(folder)) {
        return Ok(());
    }
    if is_refused {
        return Err(format!(
            "it would change the real file {}\nkeep such state under $TMPDIR or {{scratch}}, or \
             use the syscall host, whose files are private",
            path.display()
        ));
    }
    let named = ext::local::<FilesNamed>();
    if named.0.get() == MOST_FILES_NAMED {
        return Ok(());
    }
    named.0.set(named.0.get() + 1);
    ext::nondeterminism_hint(format!(
        "likely cause: {} changes the real file {}, so each run finds what the last one left; keep \
         such state under $TMPDIR or {{scratch}}, which is fresh for each run",
        Node::current().name(),
        path.display()
    ));
    Ok(())
}
