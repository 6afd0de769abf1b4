//! The `SIM_*` variables, and the flags that stand for them.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::runner::Calm;
use super::search::BLOCK;
use super::{Exercised, Groups, Shard, Sweep};
use crate::report::seed::parse as parse_number;
use crate::time::parse_duration;
use crate::{Error, Finding};

/// In order of application: a later one overrides an earlier one.
const SETTINGS: [&str; 9] =
    ["time", "seeds", "replay-only", "seed", "jobs", "shard", "twice", "search", "shrink-time"];
const CHOOSING_SEEDS: [&str; 4] = ["time", "seeds", "replay-only", "seed"];
const MOST_JOBS: u64 = 1024;

impl Sweep {
    /// Applies `SIM_SEED`, `SIM_SEEDS`, `SIM_TIME`, `SIM_REPLAY_ONLY`, `SIM_JOBS`, `SIM_SHARD`,
    /// `SIM_TWICE`, `SIM_SEARCH` and `SIM_SHRINK_TIME`.
    ///
    /// # Errors
    /// If one has a bad value.
    pub fn with_env(self) -> Result<Self, Error> {
        self.with_flags(&[])
    }

    /// Like [`with_env`](Sweep::with_env), but a flag such as `("seeds", "100")` wins over its
    /// variable, and any flag that chooses seeds wins over every variable that does.
    ///
    /// # Errors
    /// If a flag or a variable has a bad value.
    pub fn with_flags(mut self, flags: &[(&str, &str)]) -> Result<Self, Error> {
        if let Some((name, _)) = flags.iter().find(|flag| !SETTINGS.contains(&flag.0)) {
            return Err(Error::new(format_args!("--{name}"), "no such setting"));
        }
        let flags_choose_seeds = flags.iter().any(|flag| CHOOSING_SEEDS.contains(&flag.0));
        let mut is_exploring = false;
        for name in SETTINGS {
            let variable = format!("SIM_{}", name.to_uppercase().replace('-', "_"));
            let (place, value) = match flags.iter().find(|flag| flag.0 == name) {
                Some((_, value)) => (format!("--{name} {value}"), (*value).to_owned()),
                None if flags_choose_seeds && CHOOSING_SEEDS.contains(&name) => continue,
                None => match std::env::var_os(&variable).map(|it| it.display().to_string()) {
                    Some(value) if !value.trim().is_empty() => {
                        (format!("{variable}={value}"), value)
                    }
                    _ => continue,
                },
            };
            self = self.set(name, value.trim()).map_err(|problem| Error::new(place, problem))?;
            is_exploring = name == "time" || (is_exploring && !matches!(name, "seeds" | "seed"));
        }
        if is_exploring && !self.replay_only {
            // Said at once, so that it is known even if the process is killed.
            crate::report::notice(&format!("exploring from seed {}", self.seeds.start));
        }
        Ok(self)
    }

    fn set(self, name: &str, value: &str) -> Result<Self, String> {
        Ok(match name {
            "time" => {
                let fresh = RandomState::new().hash_one(0) >> 20;
                self.seeds(fresh - fresh % BLOCK..u64::MAX).time_limit(parse_duration(value)?)
            }
            "seeds" => {
                // A default budget gives way to the seeds asked for; one that was asked for stays.
                let time_limit = self.time_limit.filter(|_| self.seeds.end == u64::MAX);
                Sweep { time_limit, ..self.seeds(parse_seeds(value)?) }
            }
            "seed" => self.seed(parse_number(value)?),
            "jobs" => match parse_number(value)? {
                jobs @ 1..=MOST_JOBS => self.jobs(jobs as usize),
                _ => return Err(format!("expected 1 to {MOST_JOBS} jobs")),
            },
            "shard" => Sweep { shard: Some(parse_shard(value)?), ..self },
            "twice" => Sweep { twice: parse_switch(value)?, ..self },
            "replay-only" => Sweep { replay_only: parse_switch(value)?, ..self },
            "shrink-time" => self.shrink_time(parse_duration(value)?),
            _ => {
                // The search decides what a seed means, so a replay needs it too.
                let search = value.parse().map_err(|error: Error| error.problem)?;
                let command = self.replay_command.as_ref();
                let replay_command = command.map(|command| format!("SIM_SEARCH={value} {command}"));
                Sweep { search, replay_command, ..self }
            }
        })
    }

    pub(super) fn expects(&self, finding: &Finding) -> bool {
        self.expected.iter().any(|expectation| expectation.matches(finding))
    }

    /// How many seeds the sweep is to run, unless time alone limits them.
    pub(super) fn seed_count(&self) -> Option<u64> {
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 0, count: 1 });
        let below = |end: u64| end / count + u64::from(end % count > index);
        (self.seeds.end < u64::MAX)
            .then(|| below(self.seeds.end).saturating_sub(below(self.seeds.start)))
    }

    /// Notes how many of the `calm` run's single departures the first `seeds` seeds tried.
    pub(super) fn count_tried(&self, calm: &Calm, seeds: u64, exercised: &mut Exercised) {
        let (start, groups) = (self.seeds.start, &calm.singles.groups);
        let is_whole = self.shard.is_none() && self.single_seed.is_none();
        let Some(lap) = calm.lap.filter(|_| is_whole && !groups.is_empty()) else { return };
        let (first, total) = (lap.turns_before(start), groups.len() as u64);
        let tried = (lap.turns_before(start + seeds) - first).min(total);
        exercised.singles = Some((tried, total));
        let tried = groups.iter().cycle().skip((first % total) as usize).take(tried as usize);
        let (tried, total) = (BTreeSet::from_iter(tried).len() as u64, calm.singles.group_count());
        exercised.groups = Some(Groups { tried, total, seeds_needed: calm.seeds_for_groups });
    }
}

pub(crate) fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected 1 or 0".into()),
    }
}

fn parse_seeds(text: &str) -> Result<Range<u64>, String> {
    let seeds = match text.split_once("..") {
        Some((start, end)) => match end.strip_prefix('=') {
            Some(last) => parse_number(start)?..parse_number(last)?.saturating_add(1),
            None => parse_number(start)?..parse_number(end)?,
        },
        None => {
            0..parse_number(text).map_err(|_| "expected a count, or a range such as 100..200")?
        }
    };
    if seeds.is_empty() { Err("that is no seeds at all".into()) } else { Ok(seeds) }
}

fn parse_shard(text: &str) -> Result<Shard, String> {
    let (index, count) = text.split_once('/').ok_or("expected I/N, such as 0/4")?;
    let (index, count) = (parse_number(index)?, parse_number(count)?);
    if index < count {
        Ok(Shard { index, count })
    } else {
        Err("shards count from 0, so I must be less than N".into())
    }
}
