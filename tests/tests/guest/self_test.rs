//! On a release that was never tried, a shim tests itself first.

use std::fs;
use std::process::Command;

use sim_core::Level;
use sim_guest::Guest;
use sim_tests::runtime::{self, Runtime};
use tempfile::TempDir;

use crate::node;
use crate::support::{finding_of, output_of, python_versions};

/// A Python that runs `change` as it starts, and then says that it is 3.`minor`.
fn future_python(python: &Runtime, minor: u8, change: &str) -> (Guest, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let code = format!("import asyncio, sys\n{change}\nsys.hexversion = 0x03{minor:02x}00f0");
    fs::write(folder.path().join("sitecustomize.py"), code).unwrap();
    let mut command = Command::new(python.executable());
    command.args(["-c", "print('ran')"]).env("PYTHONPATH", folder.path());
    (Guest::from_command(&command).unwrap(), folder)
}

/// A Node that runs `change` as it starts, and then says that it is `major`.0.
fn future_node(node: &Runtime, major: u8, change: &str) -> (Guest, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let preload = folder.path().join("future.cjs");
    let rename =
        format!("Object.defineProperty(process.versions, 'node', {{value: '{major}.0.0'}})");
    fs::write(&preload, format!("{change};\n{rename}")).unwrap();
    let mut command = Command::new(node.executable());
    command.args(["-p", "'ran'"]).env("NODE_OPTIONS", format!("--require {}", preload.display()));
    (Guest::from_command(&command).unwrap(), folder)
}

#[test]
fn an_untried_release_that_fits_runs_the_program() {
    for python in python_versions().iter().filter_map(|version| runtime::python(version, &[])) {
        assert_eq!(output_of(&future_python(&python, 90, "").0), "ran\n");
    }
    for node in node::versions_when_long(&[]) {
        assert_eq!(output_of(&future_node(&node, 90, "").0), "ran\n");
    }
}

/// Two forks mostly have the same addresses, so it takes cold starts to show that none is printed.
#[test]
fn the_self_test_repeats_from_a_cold_start() {
    let Some(python) = runtime::python(runtime::PYTHON, &[]) else { return };
    let (guest, _folder) = future_python(&python, 89, "");
    assert_eq!(output_of(&guest.cold_start()), "ran\n");
}

#[test]
fn an_untried_release_that_does_not_fit_is_named() {
    let (Some(python), Some(node)) =
        (runtime::python(runtime::PYTHON, &[]), runtime::node(runtime::NODE, &[]))
    else {
        return;
    };
    let real_entropy = "import posix, uuid; uuid.uuid4 = lambda: posix.urandom(16)";
    let real_clock = "Object.defineProperty(performance, 'now', {value: Date.now})";
    let cases = [
        (future_python(&python, 91, real_entropy), "Python 3.91", "two runs of one seed differ"),
        (future_node(&node, 91, real_clock), "Node 91.0", "the clock is not virtual"),
        (future_node(&node, 92, "delete process._tickCallback"), "Node 92.0", "exit code"),
    ];
    for ((guest, _folder), release, problem) in cases {
        let finding = finding_of(&guest);
        assert_eq!(finding.level, Level::Unsupported);
        assert!(finding.message.contains(&format!("not been tried on {release}")), "{finding:?}");
        assert!(finding.message.contains(problem), "{finding:?}");
    }
}
