//! `--from`: a server's entry in the `mcp.json` of Claude Desktop, Cursor or VS Code.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use sim_mcp::scenario::Program;

use crate::error::{Error, suggestion};
use crate::file;

/// Where the editors keep their servers. The last is in VS Code's settings.
const LISTS: [&str; 3] = ["/mcpServers", "/servers", "/mcp/servers"];

/// The keys that say how a server starts. The editors have many others.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with `command`")]
struct Written {
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, Value>,
    cwd: Option<String>,
    env_file: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
}

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) program: Program,
    /// The values of our variables that went into it.
    pub(super) used: Vec<String>,
}

/// Reads `FILE` or `FILE:NAME`. The entry's values for the variables in `given` are not needed.
pub(super) fn read(source: &str, given: &BTreeMap<String, String>) -> Result<Entry, Error> {
    // A name may have colons of its own.
    let mut splits = source.match_indices(':').map(|(at, _)| (&source[..at], &source[at + 1..]));
    let named = splits.find(|(path, _)| Path::new(path).is_file());
    let (path, name) = named.map_or((source, None), |(path, name)| (path, Some(name)));
    let text = file::read(Path::new(path), file::SMALL)?;
    let document: Value = jsonc_parser::parse_to_serde_value(&text, &Default::default())
        .map_err(|error| Error::input(error).at(path))?;
    let servers = LISTS.iter().find_map(|list| document.pointer(list)?.as_object());
    let (name, entry) = choose(servers, name, path).map_err(|it| Error::input(it).at(path))?;

    let mut variables = Variables { workspace: workspace(Path::new(path)), used: Vec::new() };
    let program = Written::deserialize(entry)
        .map_err(|error| error.to_string())
        .and_then(|written| written.program(&mut variables, given))
        .map_err(|problem| Error::input(problem).at(format!("{path}: server {name:?}")))?;
    Ok(Entry { name: name.into(), program, used: variables.used })
}

fn choose<'a>(
    servers: Option<&'a Map<String, Value>>,
    name: Option<&str>,
    path: &str,
) -> Result<(&'a str, &'a Value), String> {
    let servers = servers.filter(|it| !it.is_empty());
    let servers = servers.ok_or("it has no server under \"mcpServers\" or \"servers\"")?;
    let names = || servers.keys().map(String::as_str);
    let list = Vec::from_iter(names().map(|name| format!("{name:?}"))).join(", ");
    let found = match name {
        Some(name) => servers.get_key_value(name).ok_or_else(|| {
            format!("it has no server {name:?} among {list}{}", suggestion(name, names()))
        }),
        None => servers.iter().next().filter(|_| servers.len() == 1).ok_or_else(|| {
            format!("it has the servers {list}; choose one with --from {path}:NAME")
        }),
    };
    found.map(|(name, entry)| (name.as_str(), entry))
}

impl Written {
    fn program(
        self,
        variables: &mut Variables,
        given: &BTreeMap<String, String>,
    ) -> Result<Program, String> {
        let Some(command) = &self.command else {
            return Err(match self.url {
                Some(_) => "it has only a URL. A remote server cannot be simulated: give the \
                            command that starts it, with --url for where it then listens"
                    .into(),
                None => "it has no \"command\"".into(),
            });
        };
        if let Some(file) = &self.env_file {
            let path = variables.expand(file).map(|file| variables.workspace.join(file))?;
            let text = file::read(&path, file::SMALL).map_err(|error| error.message)?;
            let lines = text.lines().filter(|line| !line.starts_with('#'));
            let names = lines.filter_map(|it| it.split_once('=')?.0.split_whitespace().next_back());
            let missing =
                Vec::from_iter(names.filter(|name| !given.contains_key(*name))).join(", ");
            if !missing.is_empty() {
                return Err(format!(
                    "the values of \"envFile\" are not read; give {missing} by --env"
                ));
            }
        }
        let words = [command].into_iter().chain(&self.args).map(|word| variables.expand(word));
        let mut program = Program::new(words.collect::<Result<Vec<_>, _>>()?);
        for (name, value) in self.env.iter().filter(|(name, _)| !given.contains_key(*name)) {
            let value = match value {
                Value::Null => continue,
                Value::String(text) => variables.expand(text),
                other => Ok(other.to_string()),
            };
            let value = value.map_err(|problem| format!("{problem}; add --env {name}=VALUE"))?;
            program.env.insert(name.clone(), value);
        }
        let folder = self.cwd.map(|folder| variables.expand(&folder)).transpose()?;
        program.folder = folder.map(|folder| variables.workspace.join(folder));
        Ok(program)
    }
}

/// The project that the file belongs to: `.vscode/mcp.json` is one folder down.
fn workspace(file: &Path) -> PathBuf {
    let file = path::absolute(file).unwrap_or_default();
    let is_settings = |folder: &&Path| folder.ends_with(".vscode") || folder.ends_with(".cursor");
    file.ancestors().skip(1).find(|folder| !is_settings(folder)).unwrap_or(&file).into()
}

struct Variables {
    workspace: PathBuf,
    used: Vec<String>,
}

impl Variables {
    /// `text` with a value in place of each `${...}`.
    fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            let Some((name, after)) = after.split_once('}') else { break };
            expanded.extend([before, &self.value(name)?]);
            text = after;
        }
        Ok(expanded + text)
    }

    fn value(&mut self, name: &str) -> Result<String, String> {
        let shown = |path: &Path| path.to_string_lossy().into_owned();
        match name {
            "workspaceFolder" => return Ok(shown(&self.workspace)),
            "workspaceFolderBasename" => {
                return Ok(shown(self.workspace.file_name().unwrap_or_default().as_ref()));
            }
            "userHome" => return std::env::var("HOME").map_err(|_| "HOME is not set".into()),
            "pathSeparator" | "/" => return Ok("/".into()),
            _ => {}
        }
        let variable = name.strip_prefix("env:").unwrap_or(name);
        let (variable, default) =
            variable.split_once(":-").map_or((variable, None), |(it, other)| (it, Some(other)));
        if variable.contains(':') {
            return Err(format!("only the editor knows ${{{name}}}"));
        }
        let value = std::env::var(variable).ok().filter(|value| !value.is_empty());
        self.used.extend(value.clone());
        value.or(default.map(Into::into)).ok_or(format!("the variable {variable} is not set"))
    }
}
