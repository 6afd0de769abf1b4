//! `environ`, the C library's list of variables, from which std reads too.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};

use super::leak_list;
use crate::platform::statics::Word;

/// The real machine's proxies do not exist on the simulated network.
const PROXIES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// The list of a new process: what it has `inherited`, and then what it was `given`.
pub(super) fn word(inherited: &BTreeMap<String, String>, given: &BTreeMap<String, String>) -> Word {
    let mut variables = inherited.clone();
    variables.retain(|name, _| !PROXIES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy)));
    variables.extend(given.clone());
    let entries = variables.into_iter().map(|(name, value)| format!("{name}={value}"));
    (&raw mut environ as usize, leak_list(entries))
}

/// Adds `entry`, which is `NAME=VALUE`, to the current list, in place of any other for that name.
///
/// The C library would reuse the memory of the list that it made last, which may be the test's.
///
/// # Safety
///
/// No other thread is using the environment, and `entry` stays valid while it is in the list.
pub(crate) unsafe fn put(entry: &CStr) {
    let name = |entry: &CStr| entry.to_bytes().split(|byte| *byte == b'=').next().map(Vec::from);
    // SAFETY: as promised; `environ` is null, or a list of strings that ends with null.
    unsafe {
        let old = (0..).map_while(|index| environ.as_ref().map(|_| *environ.add(index)));
        let old = old.take_while(|old| !old.is_null());
        let kept = old.filter(|old| name(CStr::from_ptr(*old)) != name(entry));
        environ = Vec::from_iter(kept.chain([entry.as_ptr(), std::ptr::null()])).leak().as_ptr();
    }
}
