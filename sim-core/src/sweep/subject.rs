//! A test, with the types of its input and body erased.

use std::fmt::Debug;
use std::future::Future;
use std::panic::Location;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::debug_text::reads_alike;
use crate::case::{Input, Request};
use crate::{Finding, Outcome, Rng, Termination, finding, lifecycle};

pub(super) trait Subject {
    fn has_input(&self) -> bool;
    /// How many inputs are tried before any is drawn. They stand for the input seeds from 0.
    fn fixed_inputs(&self) -> u64;
    /// Whether the seeds that aim a departure all use one input, and so one calm run.
    fn aims_at_one_input(&self) -> bool {
        !self.has_input() || self.fixed_inputs() > 0
    }
    fn execute(&self, request: &Request) -> Outcome;
    /// Lends `walker` the strategy's value for `seed`, ready to be shrunk.
    fn walk(&self, seed: u64, walker: &mut dyn FnMut(&mut dyn Tree));
    /// # Errors
    /// Why the test cannot make this input.
    fn describe(&self, input: &Input) -> Result<Description, String>;
}

pub(super) struct Description {
    pub(super) debug: String,
    /// The value as JSON, if it can be read back from that.
    pub(super) json: Option<String>,
}

/// A proptest `ValueTree` of any type.
pub(super) trait Tree {
    /// Takes a step of a shrink path, if there is one that way.
    fn step(&mut self, step: char) -> bool;
}

impl<T: ValueTree> Tree for T {
    fn step(&mut self, step: char) -> bool {
        if step == 's' { self.simplify() } else { self.complicate() }
    }
}

/// Stores inputs of type `T` by value.
pub struct Codec<T> {
    store: fn(&T) -> serde_json::Result<String>,
    load: fn(&str) -> serde_json::Result<T>,
}

impl<T: Serialize + DeserializeOwned> Codec<T> {
    pub(crate) fn json() -> Self {
        Codec { store: serde_json::to_string, load: |text| serde_json::from_str(text) }
    }
}

pub(super) struct Test<S, B, T> {
    /// Makes the strategy for an input seed.
    pub(super) strategy: S,
    pub(super) fixed_inputs: u64,
    pub(super) codec: Option<Codec<T>>,
    pub(super) body: B,
    pub(super) site: &'static Location<'static>,
    /// Makes the input of a test that has none to speak of.
    pub(super) constant: Option<fn() -> T>,
}

impl<M: Fn(u64) -> S, S: Strategy, B> Test<M, B, S::Value> {
    fn draw(&self, seed: u64) -> Result<S::Tree, String> {
        let mut key = [0; 32];
        Rng::keyed(seed, "input", 0).fill(&mut key);
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &key);
        let config = Config { failure_persistence: None, ..Config::default() };
        let tree = (self.strategy)(seed).new_tree(&mut TestRunner::new_with_rng(config, rng));
        tree.map_err(|reason| format!("the strategy gave no value: {reason}"))
    }

    fn value(&self, input: &Input) -> Result<S::Value, String> {
        match (self.constant, input, &self.codec) {
            (Some(constant), _, _) => Ok(constant()),
            (None, Input::Drawn { seed, path }, _) => {
                let mut tree = self.draw(*seed)?;
                let followed = path.chars().all(|step| tree.step(step));
                followed.then(|| tree.current()).ok_or_else(|| "the strategy has changed".into())
            }
            (None, Input::Value(json), Some(codec)) => {
                (codec.load)(json).map_err(|error| format!("its input cannot be read: {error}"))
            }
            (None, Input::Value(_), None) => Err("the input is no longer a serde type".into()),
        }
    }
}

impl<M, S, B, F, T: Debug> Subject for Test<M, B, T>
where
    M: Fn(u64) -> S,
    S: Strategy<Value = T>,
    B: Fn(T) -> F,
    F: Future<Output: Termination>,
{
    fn has_input(&self) -> bool {
        self.constant.is_none()
    }

    fn fixed_inputs(&self) -> u64 {
        self.fixed_inputs
    }

    fn execute(&self, request: &Request) -> Outcome {
        match self.value(&request.input) {
            Ok(input) => lifecycle::execute(request, self.site, async {
                finding::conclude((self.body)(input).await);
            }),
            Err(problem) => Outcome::of_finding(request.seed, Finding::unsupported(problem)),
        }
    }

    fn walk(&self, seed: u64, walker: &mut dyn FnMut(&mut dyn Tree)) {
        if let Ok(mut tree) = self.draw(seed) {
            walker(&mut tree);
        }
    }

    fn describe(&self, input: &Input) -> Result<Description, String> {
        let value = self.value(input)?;
        let debug = format!("{value:?}");
        let json = self.codec.as_ref().and_then(|codec| {
            let json = (codec.store)(&value).ok()?;
            // NaN, or a skipped field, would come back as another value.
            reads_alike(&format!("{:?}", (codec.load)(&json).ok()?), &debug).then_some(json)
        });
        Ok(Description { debug, json })
    }
}
