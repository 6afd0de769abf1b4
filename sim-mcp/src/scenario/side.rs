//! The APIs of a scenario.

use std::path::PathBuf;

use super::error::require;
use super::{Error, Program, Scenario};
use crate::api::{Api, Document, Origin, ScriptedApiFault};

/// One origin that the programs call, and where its answers come from. See [`Api`].
///
/// ```
/// use sim_mcp::scenario::{ApiAnswers, ApiSettings, Scenario};
///
/// let mut scenario = Scenario::default();
/// let answers = ApiAnswers::File("weather.har".into());
/// scenario.apis.push(ApiSettings::new("https://api.weather.example", answers));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ApiSettings {
    /// Such as `https://api.example.com`.
    pub origin: String,
    /// What it answers.
    pub answers: ApiAnswers,
    /// The faults that strike in every run.
    pub faults: Vec<ScriptedApiFault>,
}

/// Where an API's answers come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ApiAnswers {
    /// A program that speaks plain HTTP on [`Api::PORT`].
    Mock(Program),
    /// A HAR file or an OpenAPI document.
    File(PathBuf),
    /// There are none, so only hangs and outages are tested.
    Nothing,
}

impl ApiSettings {
    /// In the command and the variables of a mock, `{port}` becomes the port to listen on.
    pub fn new(origin: impl Into<String>, mut answers: ApiAnswers) -> ApiSettings {
        if let ApiAnswers::Mock(program) = &mut answers {
            for text in program.command.iter_mut().chain(program.env.values_mut()) {
                *text = text.replace("{port}", &Api::PORT.to_string());
            }
        }
        ApiSettings { origin: origin.into(), answers, faults: Vec::new() }
    }

    pub(super) fn mock(&self) -> Option<&Program> {
        if let ApiAnswers::Mock(program) = &self.answers { Some(program) } else { None }
    }
}

impl Scenario {
    /// Checks the APIs, and loads the file of each that has one.
    pub(super) fn load_documents(&self) -> Result<Vec<Option<Document>>, Error> {
        let has_side_nodes =
            !self.apis.is_empty() || !self.sidecars.is_empty() || self.auth.is_some();
        let place = match (self.auth, self.apis.is_empty()) {
            (Some(_), _) => "auth",
            (None, true) => "sidecar.0",
            (None, false) => "api.0",
        };
        let problem =
            "a live program uses the real network, where it would not find a simulated node";
        require(!(has_side_nodes && self.is_live()), place, problem)?;
        let has_http = (0..=self.proxies.len()).any(|index| !self.is_stdio(index));
        require(
            self.auth.is_none() || has_http,
            "auth",
            "authorization needs a node that listens at a URL",
        )?;
        let (mut origins, mut documents) = (Vec::new(), Vec::new());
        for (index, api) in self.apis.iter().enumerate() {
            let at = |key: &str, problem: String| {
                Error::invalid(problem).at(format!("api.{index}.{key}"))
            };
            let origin = Origin::parse(&api.origin).map_err(|problem| at("origin", problem))?;
            if origins.contains(&origin) {
                return Err(at("origin", format!("{origin} is given twice")));
            }
            let load = |path: &PathBuf| {
                let document = Document::load(path).map_err(|error| error.to_string())?;
                document.covers(&origin).map_err(|it| format!("{}: {it}", path.display()))?;
                Ok(document)
            };
            documents.push(match &api.answers {
                ApiAnswers::File(path) => Some(load(path).map_err(|problem| at("file", problem))?),
                _ => None,
            });
            origins.push(origin);
        }
        Ok(documents)
    }
}
