//! `[[api]]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use sim_mcp::api::ScriptedApiFault;
use sim_mcp::scenario::{ApiAnswers, ApiSettings, Host, Program};

use super::source::Source;
use crate::error::Error;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `origin`")]
pub(super) struct ApiTable {
    origin: String,
    file: Option<PathBuf>,
    command: Option<Vec<String>>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    host: Option<Host>,
    folder: Option<PathBuf>,
    #[serde(default, rename = "fault")]
    faults: Vec<ScriptedApiFault>,
}

impl ApiTable {
    pub(super) fn build(self, source: &Source, index: usize) -> Result<ApiSettings, Error> {
        let place = format!("api.{index}");
        let answers = match (self.file, self.command) {
            (None, Some(command)) => {
                let mut program = Program::new(command);
                (program.env, program.host) = (self.env, self.host);
                program.folder = source.working_folder(self.folder);
                ApiAnswers::Mock(program)
            }
            (Some(_), Some(_)) => {
                return Err(source.error(&place, "give `file` or `command`, not both"));
            }
            _ if !self.env.is_empty() || self.host.is_some() || self.folder.is_some() => {
                return Err(source
                    .error(&place, "`env`, `host` and `folder` are for an API with a `command`"));
            }
            (Some(file), None) => {
                ApiAnswers::File(source.folder().unwrap_or(Path::new("")).join(file))
            }
            (None, None) => ApiAnswers::Nothing,
        };
        let mut settings = ApiSettings::new(self.origin, answers);
        settings.faults = self.faults;
        Ok(settings)
    }
}
