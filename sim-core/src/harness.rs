//! What the test attributes expand to. None of this is public API.

use std::future::Future;
use std::io::Write;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::{env, fs};

pub use proptest;
use proptest::strategy::Strategy;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::report::Style;
use crate::sweep::{Codec, parse_switch};
use crate::{Error, Summary, Sweep, Termination, Verdict, report};

/// A test's attribute, and where the compiler found it.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    pub name: &'static str,
    pub module: &'static str,
    pub package: &'static str,
    pub manifest_folder: &'static str,
    pub binary: Option<&'static str>,
    pub is_integration: bool,
    pub seeds: Option<u64>,
    pub steps: Option<u64>,
    pub expect: &'static [&'static str],
    pub all_failures: bool,
}

impl Test {
    fn target(&self) -> &'static str {
        self.module.split("::").next().unwrap_or_default()
    }

    /// The name by which libtest knows the test.
    pub fn path(&self) -> String {
        self.module.split("::").skip(1).chain([self.name]).collect::<Vec<_>>().join("::")
    }

    /// The relative path of the test's regression or report file: `TARGET/NAME.EXTENSION`.
    fn file(&self, extension: &str) -> PathBuf {
        Path::new(self.target()).join(format!("{}.{extension}", self.path().replace("::", ".")))
    }

    fn command(&self) -> String {
        let is_example =
            || env::current_exe().is_ok_and(|it| it.with_file_name("").ends_with("examples"));
        let target = match self.binary {
            Some(name) if is_example() => format!("--example {name}"),
            Some(name) => format!("--bin {name}"),
            None if self.is_integration => self.integration_target(),
            None => "--lib".to_owned(),
        };
        format!("cargo test -p {} {target} {} -- --exact", self.package, self.path())
    }

    /// The Cargo flag that selects this integration test. The name is looked up in `tests/`,
    /// because the module path has underscores where the target's name may have hyphens.
    fn integration_target(&self) -> String {
        let entries = fs::read_dir(Path::new(self.manifest_folder).join("tests")).into_iter();
        let mut names = entries.flatten().flatten().filter_map(|entry| {
            entry.path().file_stem().and_then(|stem| stem.to_str().map(str::to_owned))
        });
        let name = names.find(|name| name.replace('-', "_") == self.target());
        name.map_or("--tests".to_owned(), |name| format!("--test {name}"))
    }

    fn sweep(&self) -> Result<Sweep, Error> {
        let mut sweep = Sweep::new().replay_command(self.command());
        if !self.all_failures {
            sweep = sweep.stop_early();
        }
        match self.seeds {
            Some(0) => return Err(Error::new("seeds = 0", "the test would never run")),
            Some(seeds) => sweep = sweep.seeds(0..seeds),
            None => {}
        }
        if let Some(steps) = self.steps {
            sweep = sweep.steps(steps);
        }
        for bug in self.expect {
            sweep = sweep.expect(bug.parse().map_err(|problem| Error::new("expect", problem))?);
        }
        let usual = || Path::new(self.manifest_folder).join("tests/regressions");
        match folder("SIM_REGRESSIONS").unwrap_or_else(usual) {
            folder if folder == Path::new("off") => sweep.with_env(),
            folder => sweep.regressions(folder.join(self.file("toml")))?.with_env(),
        }
    }

    /// Writes the files that `SIM_REPORT` asks for.
    fn write_reports(&self, summary: &Summary, folder: &Path) -> std::io::Result<()> {
        fs::create_dir_all(folder.join(self.target()))?;
        let write = |extension, text| fs::write(folder.join(self.file(extension)), text);
        write("json", report::json(summary))?;
        write("html", report::html(&self.path(), summary))?;
        write("xml", report::junit(&self.path(), summary))?;
        summary
            .main_trace()
            .map_or(Ok(()), |(seed, trace)| write("jsonl", report::json_lines(seed, trace)))
    }
}

fn folder(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The digest and the counts of what was varied are printed only if `SIM_VERBOSE` is on.
fn style() -> Result<Style, Error> {
    let value = env::var_os("SIM_VERBOSE").unwrap_or_default().display().to_string();
    let is_verbose = match value.trim() {
        "" => false,
        switch => parse_switch(switch)
            .map_err(|problem| Error::new(format!("SIM_VERBOSE={value}"), problem))?,
    };
    Ok(Style { brief: !is_verbose, ..Style::default() })
}

/// Sweeps a test as its attribute and the environment ask, and fails it if need be.
pub fn harness(test: Test, run: &dyn Fn(Sweep) -> Summary) {
    let settings = test.sweep().and_then(|sweep| Ok((sweep, style()?)));
    let (sweep, style) = settings.unwrap_or_else(|error| fail(format!("{error}\n")));
    let summary = run(sweep);
    if let Some(folder) = folder("SIM_REPORT")
        && let Err(error) = test.write_reports(&summary, &folder)
    {
        report::notice(&format!("SIM_REPORT={}: {error}", folder.display()));
    }
    let text = report::text(&summary, style);
    if summary.verdict() != Verdict::Passed {
        fail(text);
    }
    if summary.trace.is_some() {
        // The trace was asked for, so it is shown although the test passes.
        let _ = write!(std::io::stderr(), "\n{text}");
        return;
    }
    eprint!("{text}");
    let never_held = summary.exercised.never_held().map(|name| format!("\"{name}\" never held"));
    for notice in summary.notices.iter().cloned().chain(never_held) {
        report::notice(&format!("{}: {notice}", test.path()));
    }
}

/// Fails the test without a backtrace of the harness, which would explain nothing.
fn fail(text: String) -> ! {
    eprint!("\n{text}");
    std::panic::resume_unwind(Box::new(text))
}

#[track_caller]
pub fn run_with<S: Strategy, F: Future<Output: Termination>>(
    sweep: &Sweep,
    strategy: impl Fn() -> S + Sync,
    codec: Option<Codec<S::Value>>,
    body: impl Fn(S::Value) -> F + Sync,
) -> Summary {
    sweep.run_coded(strategy, codec, body)
}

/// `(&Probe(PhantomData)).codec()` resolves to [`BySerde`] where it can, and else to [`BySeed`].
#[derive(Debug)]
pub struct Probe<T>(pub PhantomData<T>);

pub trait BySerde<T> {
    fn codec(&self) -> Option<Codec<T>>;
}

impl<T: Serialize + DeserializeOwned> BySerde<T> for Probe<T> {
    fn codec(&self) -> Option<Codec<T>> {
        Some(Codec::json())
    }
}

pub trait BySeed<T> {
    fn codec(&self) -> Option<Codec<T>> {
        None
    }
}

impl<T> BySeed<T> for &Probe<T> {}

#[cfg(test)]
mod tests {
    use super::*;

    const UNIT: Test = Test {
        name: "it",
        module: "my_crate::tests",
        package: "my-crate",
        manifest_folder: "nowhere",
        binary: None,
        is_integration: false,
        seeds: None,
        steps: None,
        expect: &[],
        all_failures: false,
    };

    #[test]
    fn the_replay_command_names_the_kind_of_target() {
        let command = |target| format!("cargo test -p my-crate {target} tests::it -- --exact");
        assert_eq!(UNIT.command(), command("--lib"));
        assert_eq!(Test { binary: Some("tool"), ..UNIT }.command(), command("--bin tool"));
        assert_eq!(Test { is_integration: true, ..UNIT }.command(), command("--tests"));
    }

    #[test]
    fn a_bad_attribute_is_named() {
        let problem = |test: Test| test.sweep().unwrap_err().to_string();
        assert!(problem(Test { seeds: Some(0), ..UNIT }).starts_with("seeds = 0"));
        assert!(problem(Test { expect: &[""], ..UNIT }).starts_with("expect"));
    }
}
