//! Pinned runtimes and packages for tests that run real programs.
//!
//! Each is installed on first use under `target/runtimes` (or `SIM_TEST_RUNTIMES`), behind a file
//! lock, and reused afterwards. Where one cannot be had, the function prints why and returns
//! `None`, so that the test skips; with `CI` set it panics instead.
//!
//! ```no_run
//! let Some(python) = sim_tests::runtime::python("3.12", &["mcp==2.4.1"]) else { return };
//! std::process::Command::new(python.executable()).args(["-c", "import mcp"]).status().unwrap();
//! ```

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

/// The Python versions that guests support.
pub const PYTHON_VERSIONS: [&str; 6] = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];
/// The Python version for tests to which it makes no difference.
pub const PYTHON: &str = "3.11";
/// The major versions of Node that guests support.
pub const NODE_VERSIONS: [&str; 7] = ["20", "21", "22", "23", "24", "25", "26"];
/// The Node version for tests to which it makes no difference.
pub const NODE: &str = "22";

const NODE_RELEASES: [&str; 7] =
    ["20.20.2", "21.7.3", "22.22.0", "23.11.1", "24.13.0", "25.9.0", "26.15.1"];

/// An interpreter or compiler, with the packages that were asked for.
#[derive(Clone, Debug)]
pub struct Runtime {
    executable: PathBuf,
    folder: PathBuf,
    scripts: PathBuf,
}

impl Runtime {
    /// The `python`, `node` or other program itself.
    pub fn executable(&self) -> &Path {
        &self.executable
    }

    /// The virtualenv, the folder that holds `node_modules`, or the conda prefix.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A package's console script, or its entry in `node_modules/.bin`.
    pub fn script(&self, name: &str) -> PathBuf {
        self.scripts.join(name)
    }

    /// A value for `PATH` that finds this runtime and its scripts first.
    pub fn path(&self) -> OsString {
        let own = [self.scripts.as_path()].into_iter().chain(self.executable.parent());
        let inherited = env::var_os("PATH").unwrap_or_default();
        env::join_paths(own.map(Path::to_path_buf).chain(env::split_paths(&inherited)))
            .expect("no folder's name holds a colon")
    }
}

/// A virtualenv of Python `version` (such as `"3.12"`) with `packages` (such as `"mcp==2.4.1"`).
pub fn python(version: &str, packages: &[&str]) -> Option<Runtime> {
    let installed = install(&format!("python-{version}"), packages, |folder| {
        run(Command::new(base_python(version)?).args(["-m", "venv"]).arg(folder))?;
        if packages.is_empty() {
            return Ok(());
        }
        run(Command::new(folder.join("bin/python")).args(["-m", "pip", "install"]).args(packages))
    });
    or_skip(installed.map(|folder| prefix(folder, "python")))
}

/// Node of the major `version` (such as `"22"`) with `packages` (such as `"tsx@4.20.6"`).
///
/// The packages' folder is shared by all versions.
pub fn node(version: &str, packages: &[&str]) -> Option<Runtime> {
    let release = NODE_RELEASES.iter().find(|release| release.split('.').next() == Some(version));
    let release = format!("node@{}", release.expect("a version from NODE_VERSIONS"));
    or_skip(npm(&[&release]).and_then(|node| {
        let folder = npm(packages)?;
        let executable = node.join("node_modules/node/bin/node");
        Ok(Runtime { executable, scripts: folder.join("node_modules/.bin"), folder })
    }))
}

/// The program `executable` of conda-forge's `package` (such as `"go"` of `"go-nocgo=1.24"`).
pub fn conda(executable: &str, package: &str) -> Option<Runtime> {
    or_skip(conda_prefix(package).map(|folder| prefix(folder, executable)))
}

/// The first of `names` that is on the `PATH`, for a program that the system has to provide.
pub fn on_path(names: &[&str]) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut files =
        names.iter().flat_map(|name| env::split_paths(&path).map(move |it| it.join(name)));
    let missing = || io::Error::other(format!("none of {names:?} is on the PATH"));
    or_skip(files.find(|file| file.is_file()).ok_or_else(missing))
}

fn prefix(folder: PathBuf, executable: &str) -> Runtime {
    let scripts = folder.join("bin");
    Runtime { executable: scripts.join(executable), scripts, folder }
}

fn npm(packages: &[&str]) -> io::Result<PathBuf> {
    install("npm", packages, |folder| {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("package.json"), "{\"private\": true}\n")?;
        let options = ["install", "--save-exact", "--no-audit", "--no-fund"];
        run(Command::new("npm").args(options).args(packages).current_dir(folder))
    })
}

fn conda_prefix(package: &str) -> io::Result<PathBuf> {
    install("conda", &[package], |folder| {
        let options = ["create", "--yes", "--override-channels", "--channel", "conda-forge"];
        run(Command::new("micromamba").args(options).arg("--prefix").arg(folder).arg(package))
    })
}

fn base_python(version: &str) -> io::Result<PathBuf> {
    // Version managers put a `python3.x` on the PATH that only fails, so try it. pyenv's works
    // once it is told the version.
    let mut probe = Command::new(format!("python{version}"));
    probe.env("PYENV_VERSION", version);
    match probe.args(["-c", "import ensurepip, ssl, sys; print(sys.executable)"]).output() {
        Ok(output) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).trim().into())
        }
        _ => Ok(conda_prefix(&format!("python={version}"))?.join("bin/python")),
    }
}

/// Has `fill` make the folder for `kind` and `packages`, unless an earlier call finished doing so.
fn install(
    kind: &str,
    packages: &[&str],
    fill: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let root = match env::var_os("SIM_TEST_RUNTIMES") {
        Some(root) => std::path::absolute(root)?,
        None => Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target").join("runtimes"),
    };
    fs::create_dir_all(&root)?;
    let name = folder_name(kind, packages);
    let lock = File::create(root.join(format!("{name}.lock")))?;
    lock.lock()?;
    let folder = root.join(name);
    let finished = folder.join(".installed");
    if !finished.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fill(&folder)?;
        fs::write(finished, packages.join("\n"))?;
    }
    Ok(folder)
}

/// Short, because a virtualenv's path must fit in a `#!` line.
fn folder_name(kind: &str, packages: &[&str]) -> String {
    let mut sorted = packages.to_vec();
    sorted.sort_unstable();
    let hash = xxhash_rust::xxh3::xxh3_64(sorted.join(" ").as_bytes());
    format!("{kind}-{:08x}", hash >> 32)
}

fn run(command: &mut Command) -> io::Result<()> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| io::Error::other(format!("{command:?}: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!("{command:?}: {}\n{said}", output.status)))
}

fn or_skip<T>(runtime: io::Result<T>) -> Option<T> {
    runtime
        .inspect_err(|error| {
            assert!(env::var_os("CI").is_none(), "a runtime is missing, and CI is set: {error}");
            // Not `eprintln!`, whose text the test harness hides when a test passes.
            let _ =
                io::Write::write_all(&mut io::stderr(), format!("skipped: {error}\n").as_bytes());
        })
        .ok()
}
