use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command as RealCommand;
use std::sync::OnceLock;

use futures::AsyncReadExt;
use sim_core::{Finding, Level};
use sim_net::process::{Child, Command, output};
use sim_syscall::Binary;
use sim_tests::runtime;

pub(crate) fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/syscall").join(name)
}

/// Has `compiler` write the executable `name`, whose path it is given after `-o`.
pub(crate) fn build(name: &str, compiler: impl FnOnce(&Path) -> RealCommand) -> PathBuf {
    // Tests in other processes may be running the last build.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (draft, executable) = (folder.path().join(name), folder.path().with_file_name(name));
    let built = compiler(&draft).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    fs::rename(draft, &executable).unwrap();
    executable
}

pub(crate) fn compile(name: &str) -> PathBuf {
    // Cargo has linked this test with it.
    let compiler = runtime::on_path(&["cc"]).unwrap();
    build(name, |executable| {
        let mut command = RealCommand::new(compiler);
        command.args(["-w", "-pthread", "-o"]).arg(executable).arg(source(&format!("{name}.c")));
        command
    })
}

/// One of the programs of `habits.c`, by its name and its argument.
pub(crate) fn habit(words: &[&str]) -> Binary {
    static HABITS: OnceLock<PathBuf> = OnceLock::new();
    let executable = HABITS.get_or_init(|| compile("habits"));
    Binary::new([executable.as_os_str()].into_iter().chain(words.iter().map(OsStr::new))).unwrap()
}

pub(crate) fn shell(script: &str) -> Binary {
    Binary::new(["sh", "-c", script]).unwrap()
}

/// Ends the child's input, and returns all that it prints. It must succeed.
pub(crate) async fn finish(mut child: Child) -> String {
    let mut printed = String::new();
    child.stdin.take();
    child.stdout.take().unwrap().read_to_string(&mut printed).await.unwrap();
    let status = child.wait().await;
    assert!(status.success(), "{status}: {printed}{}", output(child.node()));
    printed
}

pub(crate) async fn printed(binary: &Binary) -> String {
    finish(Command::new(binary.clone()).spawn()).await
}

/// What it prints in the calm run.
pub(crate) fn calmly(binary: &Binary) -> String {
    sim_core::block_on(printed(binary)).unwrap()
}

/// What it prints in this seed, and the run's digest.
pub(crate) fn in_seed(seed: u64, binary: &Binary) -> (String, u64) {
    let text = std::sync::Mutex::new(String::new());
    let outcome = sim_core::run(seed, || async {
        let printed = printed(binary).await;
        *text.lock().unwrap() = printed;
    });
    assert!(outcome.findings.is_empty(), "{:#?}", outcome.findings);
    (text.into_inner().unwrap(), outcome.digest)
}

#[track_caller]
pub(crate) fn assert_unsupported<T: std::fmt::Debug>(run: Result<T, Box<Finding>>, words: &str) {
    let finding = run.unwrap_err();
    assert!(finding.level == Level::Unsupported && finding.message.contains(words), "{finding:#?}");
}
