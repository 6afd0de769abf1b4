//! Names the real files that a run wrote and left behind, as possible causes of nondeterminism.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::path::PathBuf;

use sim_core::ext;

use crate::platform::role::outside;

/// How many files are named.
const MOST_NAMED: usize = 5;

struct Written(RefCell<BTreeSet<PathBuf>>);

impl Default for Written {
    fn default() -> Written {
        ext::at_end(|_| ext::local::<Written>().name_those_that_stay());
        Written(RefCell::default())
    }
}

impl Written {
    fn name_those_that_stay(&self) {
        let paths = self.0.take();
        let Some(Ok(scratch)) = ext::is_recording().then(sim_net::process::scratch) else { return };
        let staying = paths.iter().filter(|path| !path.starts_with(&scratch) && path.exists());
        for path in staying.take(MOST_NAMED) {
            ext::nondeterminism_hint(format!(
                "a program opened {} for writing, and the next run finds that real file as it was \
                 left: keep it in `sim_net::process::scratch()`",
                path.display()
            ));
        }
    }
}

/// Notes the file that a program has opened as `descriptor`, if it may write to it.
pub(super) fn note(descriptor: c_int) {
    // SAFETY: the command takes no argument.
    let flags = outside(|| unsafe { libc::fcntl(descriptor, libc::F_GETFL) });
    if flags & libc::O_ACCMODE != libc::O_RDONLY && ext::is_reachable() {
        let path = std::fs::read_link(format!("/proc/self/fd/{descriptor}"));
        ext::local::<Written>().0.borrow_mut().extend(path);
    }
}
