//! The two statics from which `std::env::args` reads: the number of arguments, and their list.

use std::env::args_os;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

use super::leak_list;
use crate::platform::statics::{self, Snapshot, Word};

static REAL_LIST: AtomicUsize = AtomicUsize::new(0);

// SAFETY: glibc calls each function in this section before `main`, with the arguments of `main`.
#[unsafe(link_section = ".init_array")]
#[used]
static AT_START: extern "C" fn(c_int, *const *const c_char) = {
    extern "C" fn note_list(_count: c_int, list: *const *const c_char) {
        REAL_LIST.store(list.addr(), Ordering::Relaxed);
    }
    note_list
};

/// The addresses of the two statics.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Places {
    count: usize,
    list: usize,
}

impl Places {
    /// The values for a program called `name`.
    pub(super) fn words(self, name: &str, args: &[String]) -> [Word; 2] {
        let list = leak_list([name.to_owned()].into_iter().chain(args.iter().cloned()));
        [(self.count, 1 + args.len()), (self.list, list)]
    }
}

/// Changes each word that holds the real count or list in turn, and sees whether std notices.
///
/// # Safety
///
/// As for [`Layout::find`](super::Layout::find).
pub(super) unsafe fn find() -> Option<Places> {
    let (snapshot, real_count) = (Snapshot::take(), args_os().len());
    let holding = |value| snapshot.words().filter(move |word| word.1 == value).map(|word| word.0);
    let count_with = |mut word: Word| {
        // SAFETY: the caller allows for damage, and the word is put back at once.
        unsafe {
            statics::exchange(&mut word);
            let count = args_os().len();
            statics::exchange(&mut word);
            count
        }
    };
    let longer = leak_list(vec![String::new(); real_count + 1]);
    let list = holding(REAL_LIST.load(Ordering::Relaxed)).find(|at| count_with((*at, 0)) == 0)?;
    // The two are declared together, so the nearest candidate is nearly always the right one.
    let mut candidates = Vec::from_iter(holding(real_count));
    candidates.sort_by_key(|address| address.abs_diff(list));
    // SAFETY: as above. This list is long enough for either count.
    unsafe { statics::exchange(&mut (list, longer)) };
    let count = candidates.into_iter().find(|at| count_with((*at, real_count + 1)) > real_count)?;
    Some(Places { count, list })
}
