//! `sim-mcp check` on what users already have: tests, gateways and binaries.

mod apis;
mod auth;
mod configured;
mod flakes;
mod gateways;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod hosts;
mod live;
mod runners;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod runtimes;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod state;
mod suites;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sim_tests::runtime::{self, Runtime};

use crate::support::Folder;

const PYTHON_PACKAGES: [&str; 4] =
    ["mcp==1.30.0", "mcp-proxy==0.13.0", "pytest==9.2.0", "pytest-asyncio==1.5.0"];

fn shared(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests").join(path)
}

/// A user's folder, with a runtime on the `PATH`. Its path differs from run to run.
struct Project {
    folder: Folder,
    runtime: Runtime,
}

impl Project {
    fn python(files: &[&str]) -> Option<Project> {
        Some(Project::new(runtime::python(runtime::PYTHON, &PYTHON_PACKAGES)?, files))
    }

    fn node(files: &[&str]) -> Option<Project> {
        Some(Project::new(runtime::node(runtime::NODE, &[])?, files))
    }

    /// A folder with the executable of one Go file.
    fn go(file: &str) -> Option<Project> {
        let project = Project::new(runtime::conda("go", "go-nocgo=1.26.3")?, &[file]);
        project.run(&format!("go build {}", file.rsplit('/').next().unwrap())).exits(0);
        Some(project)
    }

    fn new(runtime: Runtime, files: &[&str]) -> Project {
        Project::in_folder(Folder::with(""), runtime, files)
    }

    fn in_folder(folder: Folder, runtime: Runtime, files: &[&str]) -> Project {
        for file in files {
            let name = file.rsplit('/').next().unwrap();
            folder.write(name, fs::read(shared("programs").join(file)).unwrap());
        }
        Project { folder, runtime }
    }

    /// Lets the folder's scripts find the runtime's packages.
    fn with_modules(self) -> Project {
        let packages = self.runtime.folder().join("node_modules");
        std::os::unix::fs::symlink(packages, self.folder.path("node_modules")).unwrap();
        self
    }

    /// The command that a shell makes of `line`, in which `sim-mcp` is our binary.
    fn shell(&self, line: &str) -> Command {
        let mut command = self.folder.start("sh");
        let line = format!("exec {}", line.replacen("sim-mcp", "\"$0\"", 1));
        command.args([OsStr::new("-c"), line.as_ref(), crate::support::BINARY.as_ref()]);
        command.env("PATH", self.runtime.path());
        command
    }

    fn run(&self, line: &str) -> crate::support::Ran {
        crate::support::Ran::of(&mut self.shell(line))
    }
}
