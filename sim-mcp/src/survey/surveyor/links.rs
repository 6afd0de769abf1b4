//! Tries the guessed sources of arguments, and keeps for each tool the first that works.

use std::sync::Arc;

use super::{Entry, Surveyor};
use crate::check::Reliability;
use crate::fields;
use crate::harness::{Example, Origin};
use crate::survey::ToolStatus;
use crate::survey::arguments::candidates;
use crate::survey::linking::Creator;
use crate::survey::tools::Tool;

/// A linked tool may itself make what a third needs.
const ROUNDS: usize = 2;

impl Surveyor {
    /// Notes what the reads without arguments return, before the survey's writes change that.
    pub(super) async fn read_first_state(&mut self, tools: &[&Tool<'_>]) {
        let is_read =
            |tool: &Tool<'_>| tool.is_read_only() || Example::tool(tool.name, ().into()).is_read();
        if tools.iter().all(|tool| is_read(tool)) {
            return;
        }
        for tool in tools.iter().filter(|tool| is_read(tool)) {
            let Some(example) = candidates(tool).ok().and_then(|all| all.into_iter().next()) else {
                continue;
            };
            let observation = self.observer.alone(&example, 0, None).await;
            self.known.contents.extend(observation.result().map(fields::content));
        }
    }

    pub(super) async fn link_tools(&mut self, tools: &[&Tool<'_>]) {
        if self.entries.iter().all(|entry| entry.example.is_read() || entry.profile.is_read_only) {
            let results = self.entries.iter().filter_map(|it| it.successes.first()?.result());
            self.known.contents.extend(results.map(fields::content));
        }
        // Arguments that the user gave are used as they are.
        let tools = tools.iter().filter(|tool| tool.named.is_none_or(|it| it.arguments.is_none()));
        let mut rest: Vec<_> = tools.collect();
        // Writers first, since the reads need what those make.
        rest.sort_by_key(|tool| tool.is_read_only());
        for _ in 0..ROUNDS {
            let creators = self.creators().len();
            for tool in std::mem::take(&mut rest) {
                if !self.link(tool).await {
                    rest.push(tool);
                }
            }
            if self.creators().len() == creators {
                break;
            }
        }
    }

    /// Returns whether the tool needs no further try.
    async fn link(&mut self, tool: &Tool<'_>) -> bool {
        let is_own = |entry: &Entry| entry.example.is_of_tool() && entry.example.name == tool.name;
        let Some(index) = self.entries.iter().position(is_own) else { return true };
        let (plain, works) = (self.entries[index].example.clone(), self.entries[index].works());
        if self.entries[index].profile.reliability == Reliability::Broken {
            return true;
        }
        let is_read = tool.is_read_only() || plain.is_read();
        let mut links = self.known.links(&plain, &self.creators(), works, is_read);
        // Outside the simulation, what exists is the user's own.
        let changes_existing =
            |origin: &Origin| !matches!(origin, Origin::Returned(_)) && !tool.is_read_only();
        links.retain(|link| {
            !self.observer.limits.is_live
                || !link.origins.iter().any(|(_, it)| changes_existing(it))
        });
        for link in links {
            let mut example = plain.clone();
            example.link = Some(link);
            if works {
                example.name += "#linked";
            }
            let is_named = tool.named.is_some();
            let mut entry = Entry { is_named, ..Entry::new(example, tool.is_read_only()) };
            if self.learn(&mut entry).await.is_err() || !entry.works() {
                continue;
            }
            match works {
                true => self.entries.push(entry),
                false => self.entries[index] = entry,
            }
            for report in self.tools.iter_mut().filter(|report| report.name == tool.name) {
                (report.status, report.reason) = (ToolStatus::Tested, None);
            }
            return true;
        }
        works
    }

    fn creators(&self) -> Vec<Creator> {
        let writers = self.entries.iter().filter(|entry| {
            entry.works() && !entry.profile.is_read_only && !entry.example.is_read()
        });
        let creator = |entry: &Entry| {
            let content = fields::content_with_ids(entry.successes.first()?.result()?);
            Some(Creator { example: Arc::new(entry.example.clone()), content })
        };
        writers.filter_map(creator).collect()
    }
}
