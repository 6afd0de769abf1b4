//! What to start: a command line with its whole environment.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use sim_net::process::inherited_variables;

use crate::Error;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Launch {
    pub(crate) executable: PathBuf,
    /// With the program's name first.
    pub(crate) arguments: Vec<OsString>,
    pub(crate) variables: BTreeMap<OsString, OsString>,
    pub(crate) folder: PathBuf,
}

impl Launch {
    pub(crate) fn of(command: &Command) -> Result<Launch, Error> {
        let inherited = inherited_variables().into_iter();
        let mut variables: BTreeMap<OsString, OsString> =
            inherited.map(|(name, value)| (name.into(), value.into())).collect();
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => variables.insert(name.into(), value.into()),
                None => variables.remove(name),
            };
        }
        let mut folder = env::current_dir().unwrap_or_default();
        folder.extend(command.get_current_dir());
        let name = Path::new(command.get_program());
        let search = variables.get(&OsString::from("PATH")).cloned();
        let places = match name.parent() == Some(Path::new("")) {
            true => Vec::from_iter(env::split_paths(&search.unwrap_or("/usr/bin:/bin".into()))),
            false => vec![PathBuf::new()],
        };
        let mut candidates = places.iter().map(|place| folder.join(place).join(name));
        let not_found = || Error::CommandNotFound { command: name.display().to_string() };
        let executable = candidates.find(|path| is_executable(path)).ok_or_else(not_found)?;
        let arguments = [name.as_os_str()].into_iter().chain(command.get_args()).map(Into::into);
        Ok(Launch { executable, arguments: arguments.collect(), variables, folder })
    }
}

#[cfg(unix)]
fn is_executable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[cfg(not(unix))]
fn is_executable(path: &Path) -> bool {
    path.is_file()
}
