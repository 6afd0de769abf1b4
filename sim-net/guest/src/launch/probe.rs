//! Asks a launcher for the environment that it would give a program.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Mutex, PoisonError};

use super::Invocation;
use crate::Error;
use crate::real::{Log, lifeline};

/// Programs that print their variables and folder, then wait for the end of their input: a
/// launcher may delete the environment as soon as its program ends.
pub(super) const PYTHON: [&str; 3] = [
    "python",
    "-c",
    "import json,os,sys;print(json.dumps([dict(os.environ),os.getcwd()]),flush=True);sys.stdin.read()",
];
pub(super) const NODE: [&str; 3] = [
    "node",
    "-e",
    "console.log(JSON.stringify([process.env,process.cwd()]));process.stdin.resume()",
];

/// Variables that launchers and their shells add, and that depend on where they were started.
const INCIDENTAL: [&str; 7] =
    ["_", "INIT_CWD", "OLDPWD", "PWD", "SHLVL", "npm_config_local_prefix", "npm_package_json"];

#[derive(Default)]
pub(super) struct Probes(Mutex<BTreeMap<Invocation, Probe>>);

struct Probe {
    environment: Invocation,
    process: Child,
}

impl Probes {
    /// The variables and folder that `launcher` gives a program, found by having it run `probe`.
    /// The result is cached, and its `words` are empty.
    pub(super) fn environment(
        &self,
        invocation: &Invocation,
        launcher: &[String],
        probe: [&str; 3],
    ) -> Result<Invocation, Error> {
        let mut asking = invocation.with_words(&[], launcher);
        asking.words.extend(probe.map(String::from));
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(&asking) {
            let failed = |error: io::Error| Error::Launcher {
                command: invocation.name().to_owned(),
                output: error.to_string(),
            };
            known.insert(asking.clone(), Probe::start(&asking).map_err(failed)?);
        }
        Ok(known[&asking].environment.clone())
    }
}

impl Probe {
    fn start(asking: &Invocation) -> io::Result<Self> {
        let mut log = Log::new()?;
        let mut command = asking.command().map_err(io::Error::other)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.writer()?);
        let mut process = lifeline()?.spawn(&mut command)?;
        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        let answer =
            output.lines().map_while(Result::ok).find_map(|it| serde_json::from_str(&it).ok());
        let Some((mut variables, folder)): Option<(BTreeMap<String, String>, _)> = answer else {
            let status = process.wait()?;
            let said = String::from_utf8_lossy(&log.take()).trim().to_owned();
            return Err(io::Error::other(format!("{status}\n{said}")));
        };
        variables.retain(|name, _| {
            !INCIDENTAL.contains(&name.as_str()) || asking.variables.contains_key(name)
        });
        Ok(Self { environment: Invocation { words: Vec::new(), variables, folder }, process })
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // `wait` first closes the probe's standard input, which makes the probe exit.
        let _ = self.process.wait();
    }
}
