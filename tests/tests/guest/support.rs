use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sim_core::{Finding, time};
use sim_guest::Guest;
use sim_net::process::{Command, ExitStatus, output};
use sim_tests::runtime::{self, Runtime};

pub(crate) const OLD_SDK: &str = "mcp==1.30.0";
pub(crate) const NEW_SDK: &str = "mcp==2.4.1";

/// Whether this is the long run, which tries every version of each runtime and more seeds.
pub(crate) fn is_long() -> bool {
    env::var_os("SIM_TEST_LONG").is_some()
}

pub(crate) fn python_versions() -> &'static [&'static str] {
    if is_long() { &runtime::PYTHON_VERSIONS } else { &[runtime::PYTHON] }
}

pub(crate) fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs").join(name)
}

/// The guest that `runtime`'s interpreter is with these arguments.
pub(crate) fn guest(runtime: &Runtime, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Guest {
    Guest::from_command(std::process::Command::new(runtime.executable()).args(arguments)).unwrap()
}

/// A guest that runs `code`, in a Python without packages.
pub(crate) fn python(code: &str) -> Option<Guest> {
    Some(guest(&runtime::python(runtime::PYTHON, &[])?, ["-c", code]))
}

/// Runs the guest to its end on the node `guest`, and returns its status and all that it wrote.
pub(crate) async fn finish(guest: &Guest) -> (ExitStatus, String) {
    let child = Command::new(guest.clone()).name("guest").start();
    let status = time::timeout(Duration::from_secs(24 * 3600), child.wait()).await;
    let said = output(child.node());
    (status.unwrap_or_else(|_| panic!("it hangs:\n{said}")), said)
}

/// What the guest writes in the calm run, in which it must succeed.
#[track_caller]
pub(crate) fn output_of(guest: &Guest) -> String {
    let (status, said) = sim_core::block_on(finish(guest)).unwrap();
    assert!(status.success(), "{status}:\n{said}");
    said
}

/// The finding with which the calm run of the guest ends.
#[track_caller]
pub(crate) fn finding_of(guest: &Guest) -> Finding {
    *sim_core::block_on(finish(guest)).unwrap_err()
}
