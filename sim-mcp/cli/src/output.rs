//! Prints a summary, writes its files, and chooses the exit status.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use sim_core::{Summary, Verdict, report};

use crate::error::{Error, status};
use crate::inputs::is_same_file;
use crate::terminal;

/// The flags that say where a summary goes.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Output {
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,

    /// Also print the digest, and the counts of what was varied
    #[arg(long, short)]
    verbose: bool,

    /// Write a self-contained page with the findings and their diagrams
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    /// Write JUnit XML
    #[arg(long, value_name = "FILE.xml")]
    junit: Option<PathBuf>,
}

impl Output {
    /// Refuses a file to be written that is one of `inputs`, or that another flag writes too.
    pub(crate) fn protect(&self, inputs: &[PathBuf], trace: Option<&Path>) -> Result<(), Error> {
        let flags = [
            ("--report", self.report.as_deref()),
            ("--junit", self.junit.as_deref()),
            ("--trace", trace),
        ];
        let outputs: Vec<_> =
            flags.iter().filter_map(|(flag, path)| Some((flag, (*path)?))).collect();
        for (index, (flag, path)) in outputs.iter().enumerate() {
            let refuse =
                |problem| Err(Error::input(problem).at(format!("{flag} {}", path.display())));
            if let Some(input) = inputs.iter().find(|input| is_same_file(path, input)) {
                return refuse(format!("this would overwrite the input {}", input.display()));
            }
            if let Some((other, _)) = outputs[..index].iter().find(|it| is_same_file(path, it.1)) {
                return refuse(format!("{other} writes the same file"));
            }
        }
        Ok(())
    }

    /// Prints `summary`, and writes the files that were asked for. `title` names what was tested.
    pub(crate) fn deliver(&self, title: &str, summary: &Summary, trace: Option<&Path>) -> ExitCode {
        // The files come first, since a reader of standard output may keep us waiting.
        let results = [
            write(self.report.as_deref(), || report::html(title, summary)),
            write(self.junit.as_deref(), || report::junit(title, summary)),
            write(trace, || {
                let trace = summary.main_trace();
                trace.map(|(seed, events)| report::json_lines(seed, events)).unwrap_or_default()
            }),
            terminal::print(&match self.json {
                true => report::json(summary),
                false => {
                    let mut style = terminal::style();
                    style.brief = !self.verbose;
                    report::text(summary, style)
                }
            }),
        ];
        let trouble = results.into_iter().filter_map(Result::err).map(|error| error.report());
        let trouble = trouble.fold(ExitCode::SUCCESS, |_, status| status);
        match summary.verdict() {
            _ if summary.interrupted => status::INTERRUPTED.into(),
            Verdict::Passed => trouble,
            Verdict::Unsupported => status::UNSUPPORTED.into(),
            // Nothing failed, but something went untested that needs another flag, such as `--api`.
            _ if summary.failures.is_empty()
                && summary.seeds > 0
                && !summary.untested.is_empty() =>
            {
                status::BAD_INPUT.into()
            }
            _ => status::FINDINGS.into(),
        }
    }
}

pub(crate) fn write(path: Option<&Path>, contents: impl FnOnce() -> String) -> Result<(), Error> {
    let Some(path) = path else { return Ok(()) };
    let failed = |error: io::Error| Error::input(error).at(format!("cannot write {path:?}"));
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
    fs::write(path, contents()).map_err(failed)
}
