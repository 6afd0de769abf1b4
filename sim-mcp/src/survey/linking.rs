//! Guesses where the arguments of a tool could come from, by the names and shapes of its fields.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::fields::{self, Field};
use crate::harness::{Example, Link, Origin};
use crate::workload::race::distance;

const MOST_FOLDERS: usize = 3;
const MOST_CREATORS: usize = 4;
const MOST_VALUES: usize = 4;
/// A larger file would make every run slow.
const LARGEST_FILE: u64 = 64 * 1024;

/// What is known to exist before any write.
#[derive(Default)]
pub(super) struct Known {
    /// From the command line.
    pub paths: Vec<PathBuf>,
    /// What reads and lists have returned.
    pub contents: Vec<Value>,
}

/// A tool that writes, with the content of one of its results. It may create what another tool
/// needs.
pub(super) struct Creator {
    pub example: Arc<Example>,
    pub content: Value,
}

impl Known {
    /// The first positive number that is no id, such as a balance.
    pub(super) fn stock(&self) -> Option<u64> {
        let numbers = self.fields().filter(|field| !field.is_id());
        let number = |it: &Value| it.as_f64().or_else(|| it.as_str()?.parse().ok());
        numbers.filter_map(|field| Some(number(field.value)? as u64)).find(|number| *number > 0)
    }

    /// The links to try for `example`, the likeliest first. If it works already, they are only
    /// those that the name of a field suggests.
    pub(super) fn links(
        &self,
        example: &Example,
        creators: &[Creator],
        works: bool,
        is_read: bool,
    ) -> Vec<Link> {
        let arguments = example.arguments_with("text".into(), 0);
        let own = fields::of(&arguments);
        let in_folder = |folder: &String| {
            origins(&own, |it| it.is_path().then(|| Origin::Folder(folder.clone())))
        };
        let in_folders: Vec<_> =
            self.folders().iter().map(in_folder).filter(|it| !it.is_empty()).collect();
        let alone = |origins| Link { creator: None, origins };
        let mut creators: Vec<_> =
            creators.iter().filter(|it| it.example.params != example.params).collect();
        creators.sort_by_key(|creator| distance(example, &creator.example));
        creators.truncate(MOST_CREATORS);
        let after =
            |creator: &Creator, origins| Link { creator: Some(creator.example.clone()), origins };

        let returned = creators.iter().map(|it| after(it, returned_ids(&own, &it.content)));
        let mut links: Vec<_> = returned.collect();
        links.push(alone(origins(&own, |field| self.values(|it| is_namesake(field, it), field))));
        links.retain(|link| !link.origins.is_empty());
        if works {
            return links;
        }
        links.extend(in_folders.iter().cloned().map(alone));
        for creator in creators {
            links.extend(in_folders.iter().map(|origins| after(creator, origins.clone())));
            links.push(after(creator, Vec::new()));
        }
        let mut existing = Vec::new();
        // What exists may be the user's own, so only a read is given it.
        for path in self.folders().into_iter().chain(self.files()).filter(|_| is_read) {
            existing.push(origins(&own, |it| {
                it.is_path().then(|| Origin::OneOf(vec![path.clone().into()]))
            }));
        }
        existing.push(origins(&own, |field| self.values(|it| it.is_id(), field)));
        existing.push(origins(&own, |field| self.values(|it| it.is_reference(), field)));
        existing.push(origins(&own, |field| self.values(|it| it.value.is_string(), field)));
        existing.push(origins(&own, |field| self.member_names().filter(|_| field.is_reference())));
        links.extend(existing.into_iter().filter(|origins| !origins.is_empty()).map(alone));
        links
    }

    fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        self.contents.iter().flat_map(fields::of)
    }

    /// The known values that `fits` picks, if `field` names a thing.
    fn values(&self, fits: impl Fn(&Field<'_>) -> bool, field: &Field<'_>) -> Option<Origin> {
        let all = self.fields().filter(|it| fits(it) && field.is_reference() && !field.is_path());
        one_of(all.map(|it| it.value.clone()))
    }

    /// The names in a map from names to numbers, such as the balances of accounts.
    fn member_names(&self) -> Option<Origin> {
        let numbers = self.fields().filter(|it| it.value.is_number() && !it.is_id());
        one_of(numbers.filter_map(|it| Some(it.pointer.rsplit_once('/')?.1.into())))
    }

    /// The folders of the command line, and the absolute paths that results mention.
    fn folders(&self) -> Vec<String> {
        let given = self.paths.iter().filter(|path| path.is_dir()).filter_map(|it| it.to_str());
        let texts = self.fields().filter_map(|field| field.value.as_str());
        let words = texts.flat_map(str::lines).map(|it| it.trim().trim_start_matches("file://"));
        let mentioned = words.filter(|it| {
            it.starts_with('/') && it.len() > 1 && !it.starts_with("//") && !Path::new(it).is_file()
        });
        let mut folders = Vec::new();
        for folder in given.chain(mentioned).map(|it| it.trim_end_matches('/').to_owned()) {
            folders.extend((!folders.contains(&folder)).then_some(folder));
        }
        folders.truncate(MOST_FOLDERS);
        folders
    }

    /// One small file of each folder. A hidden one may hold secrets.
    fn files(&self) -> Vec<String> {
        let is_small = |path: &PathBuf| {
            path.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE)
        };
        let first_file = |folder: &String| {
            let entries = std::fs::read_dir(folder).ok()?.flatten();
            let visible = entries.filter(|it| !it.file_name().to_string_lossy().starts_with('.'));
            visible.map(|it| it.path()).filter(is_small).min()?.to_str().map(str::to_owned)
        };
        self.folders().iter().filter_map(first_file).collect()
    }
}

fn origins(
    own: &[Field<'_>],
    origin: impl Fn(&Field<'_>) -> Option<Origin>,
) -> Vec<(String, Origin)> {
    own.iter().filter_map(|field| Some((field.pointer.clone(), origin(field)?))).collect()
}

fn one_of(values: impl Iterator<Item = Value>) -> Option<Origin> {
    let is_ours = |value: &Value| value.as_str().is_some_and(fields::is_our_text);
    let mut distinct = Vec::new();
    for value in values.filter(|value| !is_ours(value)) {
        distinct
            .extend((distinct.len() < MOST_VALUES && !distinct.contains(&value)).then_some(value));
    }
    (!distinct.is_empty()).then_some(Origin::OneOf(distinct))
}

/// `note_id` is a namesake of `noteId` and of `id`.
fn is_namesake(field: &Field<'_>, other: &Field<'_>) -> bool {
    field.words == other.words || (field.is_id() && other.is_id() && other.words.len() == 1)
}

/// For each id among the fields, the id in a creator's result that is most like it.
fn returned_ids(own: &[Field<'_>], content: &Value) -> Vec<(String, Origin)> {
    let is_new = |it: &Field<'_>| it.is_id() && !it.value.as_str().is_some_and(fields::is_our_text);
    let ids: Vec<_> = fields::of(content).into_iter().filter(is_new).collect();
    origins(own, |field| {
        let likeliest = ids.iter().find(|it| it.words == field.words).or(ids.first());
        likeliest.filter(|_| field.is_id()).map(|it| Origin::Returned(it.pointer.clone()))
    })
}
