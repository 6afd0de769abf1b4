//! Paths for our temporary folders that are the same in every run.
//!
//! The real folders have random names, so that runs can overlap. Each real process holds them open
//! on fixed descriptors, and Linux lets a path start at a descriptor. That works for native code
//! too, and needs no privilege. Other systems get the real paths.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::lifeline;
use crate::launch::Language;

/// Opens the two folders, and starts the program without the variables that the shell has added.
const OPEN_FOLDERS: &str = r#"exec 4<"$1" 5<"$2"; unset $3; shift 3; exec "$@""#;
const SHELL_VARIABLES: [&str; 2] = ["PWD", "OLDPWD"];
const SCRATCH_PARENT: &str = "/proc/self/fd/4";
const SHIMS: &str = "/proc/self/fd/5";

static HAS_DESCRIPTOR_PATHS: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/self/fd").is_dir());

/// The path by which a real process reaches the shims. Node would resolve a fixed path and cache
/// where its links lead, so its shim hides the real path by other means.
pub(super) fn shims(language: Language) -> io::Result<&'static Path> {
    let is_fixed = *HAS_DESCRIPTOR_PATHS && language == Language::Python;
    Ok(if is_fixed { Path::new(SHIMS) } else { lifeline()?.shims() })
}

/// A shell command that runs `prelude`, opens the folders, and then `exec`s the arguments that the
/// caller adds. A fork server belongs to no run, and so has no `scratch`.
pub(crate) fn with_folders<'a>(
    prelude: &str,
    scratch: Option<&Scratch>,
    variables: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> io::Result<Command> {
    let shims = lifeline()?.shims();
    let mut command = Command::new("/bin/sh");
    command.env_clear().envs(variables);
    let is_unset = |name: &&str| command.get_envs().all(|(given, _)| given != *name);
    let added = Vec::from_iter(SHELL_VARIABLES.into_iter().filter(is_unset)).join(" ");
    command.args(["-c", &format!("{prelude}{OPEN_FOLDERS}"), "sim-guest"]);
    command.arg(scratch.map_or(shims, Scratch::parent)).arg(shims).arg(added);
    Ok(command)
}

/// A run's scratch folder, by its real path and by the fixed path that programs are given.
#[derive(Clone)]
pub(crate) struct Scratch {
    real: String,
    fixed: String,
}

impl Scratch {
    pub(crate) fn new(real: PathBuf) -> Self {
        // The descriptor refers to the parent folder, so that the scratch folder's own path is not
        // a symbolic link.
        let fixed = match real.file_name().filter(|_| *HAS_DESCRIPTOR_PATHS) {
            Some(name) => Path::new(SCRATCH_PARENT).join(name),
            None => real.clone(),
        };
        Self { real: real.display().to_string(), fixed: fixed.display().to_string() }
    }

    pub(crate) fn real(&self) -> &str {
        &self.real
    }

    pub(crate) fn fixed(&self) -> &str {
        &self.fixed
    }

    pub(super) fn parent(&self) -> &Path {
        Path::new(&self.real).parent().unwrap_or(Path::new("/"))
    }

    /// `text` with the real path in place of the fixed one.
    pub(crate) fn to_real(&self, text: &str) -> String {
        text.replace(&self.fixed, &self.real)
    }

    /// `text` with the fixed path in place of the real one.
    pub(crate) fn to_fixed(&self, text: &str) -> String {
        text.replace(&self.real, &self.fixed)
    }

    /// [`to_fixed`](Self::to_fixed) for a program's output, which need not be text.
    pub(crate) fn bytes_to_fixed(&self, bytes: &[u8]) -> Vec<u8> {
        let mut replaced = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            replaced.extend(self.to_fixed(chunk.valid()).bytes().chain(chunk.invalid().to_vec()));
        }
        replaced
    }
}
