//! `sim-mcp check`, on small programs of our own and on published ones.

mod mistakes;
mod official;
mod planted;
mod proof;
mod repeat;
mod surroundings;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sim_tests::runtime;

use crate::support::{Folder, Ran, errors};

const WEB: &str = "server --url http://localhost:3001/mcp";

fn shared(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests").join(path)
}

/// Runs `sim-mcp check` with `flags` on a command, and returns how that went.
fn check(folder: &Folder, flags: &str, command: &[impl AsRef<OsStr>]) -> Ran {
    Ran::of(folder.command(&format!("check {flags} --")).args(command))
}

/// A copy of one of our correct programs, in a folder of its own.
struct Specimen {
    folder: Folder,
    name: &'static str,
    interpreter: PathBuf,
}

impl Specimen {
    fn of(name: &'static str) -> Option<Specimen> {
        let runtime = match name.ends_with(".py") {
            true => runtime::python(runtime::PYTHON, &[])?,
            false => runtime::node(runtime::NODE, &[])?,
        };
        let folder = Folder::with("");
        folder.write(name, fs::read(shared("programs/check").join(name)).unwrap());
        Some(Specimen { folder, name, interpreter: runtime.executable().into() })
    }

    #[track_caller]
    fn with(self, right: &str, wrong: &str) -> Specimen {
        let source = self.folder.read(self.name);
        assert!(source.contains(right), "{} has no {right:?}", self.name);
        self.folder.write(self.name, source.replace(right, wrong));
        self
    }

    fn check(&self, flags: &str, arguments: &[&str]) -> Ran {
        let command = [&[self.interpreter.to_str().unwrap(), self.name], arguments].concat();
        check(&self.folder, flags, &command)
    }
}

/// The rule and the party of each error, as `rule:party`.
fn blames(summary: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    errors(summary)
        .iter()
        .map(|it| format!("{}:{}", text(&it["rule"]), text(&it["party"])))
        .collect()
}
