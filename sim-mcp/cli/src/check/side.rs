//! `--api`, `--sidecar` and `--auth`.

use std::path::{Path, PathBuf};

use sim_mcp::scenario::{ApiAnswers, ApiSettings, Scenario};

use super::upstream::program;
use crate::error::Error;

const FILE_ENDINGS: [&str; 5] = [".har", ".json", ".yaml", ".yml", ".zip"];

#[derive(clap::Args)]
#[group(id = "side")]
#[command(next_help_heading = "What the program depends on")]
pub(super) struct Options {
    /// Serve this origin, such as https://api.example.com, from a HAR file, an OpenAPI document, or
    /// a command that speaks plain HTTP on {port} (repeatable)
    #[arg(long, value_name = "ORIGIN[=FILE|COMMAND]")]
    api: Vec<String>,

    /// Start this program first, on the same simulated host (repeatable)
    #[arg(long, value_name = "COMMAND")]
    sidecar: Vec<String>,

    /// Run an authorization server at http://localhost:9400. Our server demands its tokens of a
    /// client or a bridge, and our client obtains them for a server or a gateway
    #[arg(long, value_name = "oauth", value_parser = ["oauth"], hide_possible_values = true)]
    auth: Option<String>,

    /// Call each allowed tool once against the REAL origins of --api, save their answers, and stop
    #[arg(long, value_name = "FILE.har", requires = "api")]
    pub(super) record: Option<PathBuf>,
}

impl Options {
    pub(super) fn is_given(&self) -> bool {
        !self.api.is_empty() || !self.sidecar.is_empty() || self.auth.is_some()
    }

    pub(super) fn add_to(&self, scenario: &mut Scenario) -> Result<(), Error> {
        scenario.auth = self.auth.as_ref().map(|_| sim_mcp::auth::Auth::OAuth);
        for text in &self.sidecar {
            scenario.sidecars.push(program(text).map_err(|it| Error::input(it).at("--sidecar"))?);
        }
        for text in &self.api {
            let (origin, source) = text.split_once('=').unwrap_or((text, ""));
            let answers = match source {
                "" => ApiAnswers::Nothing,
                // The line that replays a recording also renews it.
                _ if self.record.as_deref() == Some(Path::new(source)) => ApiAnswers::Nothing,
                _ if is_file(source) => ApiAnswers::File(source.into()),
                _ => ApiAnswers::Mock(program(source).map_err(|it| Error::input(it).at("--api"))?),
            };
            scenario.apis.push(ApiSettings::new(origin, answers));
        }
        Ok(())
    }
}

/// A command may end in the name of such a file too, but then it has other words.
fn is_file(source: &str) -> bool {
    let has_ending = FILE_ENDINGS.iter().any(|ending| source.to_lowercase().ends_with(ending));
    has_ending && (!source.contains(' ') || Path::new(source).is_file())
}
