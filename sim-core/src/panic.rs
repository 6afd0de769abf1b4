//! Turns panics inside a run into findings, and keeps them off the terminal.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::{Finding, world};

thread_local! {
    static LAST: RefCell<Option<Finding>> = const { RefCell::new(None) };
}

pub(crate) fn install_hook() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if world::try_now().is_none() {
                return previous(info);
            }
            let mut finding = from_payload(info.payload());
            finding.site = info.location().map(|site| format!("{}:{}", site.file(), site.line()));
            LAST.set(Some(finding));
        }));
    });
}

fn from_payload(payload: &(dyn Any + Send)) -> Finding {
    let message = (payload.downcast_ref::<&str>().copied())
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("a panic without a message");
    let rule = if message.starts_with("assertion") { "assertion" } else { "panic" };
    Finding::error(rule, message).on_current_node()
}

/// The latest panic on this thread that has not become a finding yet.
pub(crate) fn take() -> Option<Finding> {
    LAST.take()
}

/// Runs `action`; a panic in it ends the run with a finding.
pub(crate) fn catch<T>(action: impl FnOnce() -> T) -> Option<T> {
    let caught = panic::catch_unwind(AssertUnwindSafe(action));
    // The payload is the fallback: our hook is not called for `resume_unwind`, or after another
    // hook has replaced it.
    caught.map_err(|payload| take().unwrap_or_else(|| from_payload(&*payload)).fail()).ok()
}
