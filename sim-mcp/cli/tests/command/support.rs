//! Runs the command in a folder of its own.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_sim-mcp");

/// One call that succeeds.
pub(crate) const PASSING: &str = "format = 1\nseeds = 2\nworkload.steps = [{ do = 'echo' }]\n";

/// The race, scripted so that every seed shows it.
pub(crate) const FAILING: &str = "\
format = 1
seeds = 1
protocol = '2025-11-25'
server = { routing = 'server-wide', no-stream = 'drop' }
workload.steps = [{ do = 'sampling' }]
faults.seeded = []
fault = [{ when.http = 'GET', action.delay = '1s' }]
";

pub(crate) fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/scenarios").join(name)
}

/// `short` in `cargo test`, and `long` in `.ci/long`.
pub(crate) fn size<T>(short: T, long: T) -> T {
    if std::env::var_os("SIM_TEST_LONG").is_some() { long } else { short }
}

pub(crate) struct Folder(TempDir);

impl Folder {
    /// A folder whose `s.toml` holds `scenario`.
    pub(crate) fn with(scenario: impl AsRef<[u8]>) -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        folder.write("s.toml", scenario);
        folder
    }

    /// Bun lists every folder above its own, and other programs keep changing the temporary one.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    pub(crate) fn in_quiet_parent() -> Folder {
        Folder(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub(crate) fn with_example(name: &str) -> Folder {
        Folder::with(fs::read(example(&format!("{name}.toml"))).unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `program` here, free of the variables that steer our own test run.
    pub(crate) fn start(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let steers = ["SIM_", "CLICOLOR", "NO_COLOR", "COLUMNS", "RUST_LOG"];
            if steers.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        command.current_dir(self.0.path());
        command
    }

    /// `sim-mcp` with these arguments, which spaces divide.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = self.start(BINARY);
        command.args(arguments.split_whitespace());
        command
    }

    pub(crate) fn sim(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    pub(crate) fn run(&self, flags: &str) -> Ran {
        self.sim(&format!("run s.toml {flags}"))
    }

    pub(crate) fn json(&self, flags: &str) -> Value {
        self.run(&format!("--json {flags}")).json()
    }
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code();
        Ran { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Ran {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Ran {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Ran {
        assert!(self.stdout.contains(text), "no {text:?} in {}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn complains(self, text: &str) -> Ran {
        assert!(self.stderr.contains(text), "no {text:?} in {}", self.stderr);
        self
    }
}

/// The findings that are errors.
pub(crate) fn errors(summary: &Value) -> Vec<&Value> {
    let findings = summary["findings"].as_array().unwrap().iter();
    findings.filter(|finding| finding["level"] == "error").collect()
}
