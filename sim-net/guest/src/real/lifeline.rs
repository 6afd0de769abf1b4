//! Makes sure that nothing we start outlives us, however we end.
//!
//! Every real process joins one process group. A shell waits for the end of a pipe that only we
//! hold, then kills that group and removes our folder. This needs nothing beyond POSIX and works
//! after `SIGKILL`. Being in another group, guests also never see the terminal's Ctrl-C.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::{fs, io};

const SHIMS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/shims.rs"));
const CLEAN_UP: &str = r#"trap '' HUP INT TERM; read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2""#;

pub(crate) struct Lifeline {
    group: i32,
    shims: PathBuf,
    _cleaner: Child,
}

pub(crate) fn lifeline() -> io::Result<&'static Lifeline> {
    static LIFELINE: OnceLock<io::Result<Lifeline>> = OnceLock::new();
    let lifeline = LIFELINE.get_or_init(Lifeline::new).as_ref();
    lifeline.map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

impl Lifeline {
    fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("sim-guest-").tempdir()?;
        for (name, source) in SHIMS {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().expect("it is inside the folder"))?;
            // Node puts this name in stack traces, in place of the path with its random part.
            let label = name.ends_with(".cjs").then(|| format!("//# sourceURL=sim-guest:{name}\n"));
            fs::write(path, [*source, &label.unwrap_or_default()].concat())?;
        }
        // The leader keeps the group's number from being reused for as long as the cleaner lives.
        let mut leader = shell("read -r _").stdout(Stdio::null()).spawn()?;
        let group = leader.id().cast_signed();
        let mut cleaner = shell(CLEAN_UP);
        cleaner.arg(group.to_string()).arg(folder.path());
        let cleaner = cleaner.stdout(leader.stdin.take().expect("it is piped")).spawn()?;
        Ok(Self { group, shims: folder.keep().canonicalize()?, _cleaner: cleaner })
    }

    /// The folder into which the shims were unpacked.
    pub(crate) fn shims(&self) -> &Path {
        &self.shims
    }

    pub(crate) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.process_group(self.group).spawn()
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "sim-guest"]).current_dir("/").process_group(0);
    command.stdin(Stdio::piped()).stderr(Stdio::null());
    command
}
