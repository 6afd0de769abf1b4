//! The workloads that `serial-order` and `crash-safe` judge: a few writes, and then the reads.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::mix::Dice;
use super::{Action, Step, Workload, is_default};
use crate::check::Reliability;
use crate::fields;
use crate::harness::Example;

const CREATE_VERBS: [&str; 10] =
    ["create", "add", "new", "write", "put", "set", "save", "insert", "store", "register"];
/// More reads would add little, and each serial run repeats them.
const MOST_READS: usize = 10;
/// How many changes to files precede a kill. Rewriting a file takes two, and replacing it three.
const CHANGES_BEFORE_KILL: [u32; 3] = [1, 2, 3];
/// How many writers get their first race before the other workloads have their turn.
const EARLY_WRITERS: usize = 6;

/// A call about one thing, such as an entry, a file or an account. Calls with the same key collide.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct KeyedCall {
    /// The example, as in [`Action::Call`].
    pub tool: String,
    /// Decides the arguments that name the thing. An id comes from the earlier call that made it.
    pub key: u32,
    /// Decides the other arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: u32,
    /// The number for arguments such as `amount` and `quantity`, in place of a small one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub amount: Option<u64>,
}

impl KeyedCall {
    /// A call of the example `tool`.
    pub fn new(tool: impl Into<String>, key: u32, value: u32) -> KeyedCall {
        KeyedCall { tool: tool.into(), key, value, amount: None }
    }
}

impl fmt::Display for KeyedCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "call {:?} (key {})", self.tool, self.key)?;
        self.amount.map_or(Ok(()), |amount| write!(formatter, " with the amount {amount}"))
    }
}

/// Whether the calls of `steps` can be repeated in another order.
pub(crate) fn is_race<'a>(mut steps: impl Iterator<Item = &'a Step> + Clone) -> bool {
    let is_keyed = |step: &Step| matches!(step.action, Action::Keyed(_));
    let is_wait = |step: &Step| step.action.is_barrier() || matches!(step.action, Action::Idle(_));
    steps.clone().any(is_keyed) && steps.all(|step| is_keyed(step) || is_wait(step))
}

/// Makes the races of one catalogue.
#[derive(Clone, Debug, Default)]
pub(crate) struct Races {
    /// Those that create something come first.
    writers: Vec<Writer>,
    /// The name of each read, and whether it is about a key.
    reads: Vec<(String, bool)>,
}

#[derive(Clone, Debug)]
struct Writer {
    name: String,
    /// The tools that make what it works on, in order.
    creators: Vec<String>,
    takes: Duration,
    /// The whole quantity that the server holds, such as a balance, if the tool takes an amount.
    /// Only one of two calls for that amount can succeed.
    whole_stock: Option<u64>,
}

impl Races {
    pub(crate) fn new(catalogue: &[Example]) -> Races {
        let works = |it: &&Example| {
            !it.params.is_null()
                && it.method != "prompts/get"
                && matches!(it.reliability(), Reliability::Works | Reliability::DependsOnState)
        };
        let has_linked_twin = |example: &Example| {
            let is_twin = |it: &Example| it.link.is_some() && it.params == example.params;
            example.link.is_none() && catalogue.iter().any(is_twin)
        };
        let usable = catalogue.iter().filter(works).filter(|it| !has_linked_twin(it));
        let (mut reads, mut writers): (Vec<_>, Vec<_>) = usable.partition(|it| it.is_read());
        writers.sort_by_key(|it| (it.creator().is_some(), !is_creator(it)));
        if reads.iter().all(|read| !read.is_of_tool()) {
            // The result of one more write may show the state too.
            reads.extend(&writers);
        }
        let has_key = |it: &Example| !fields::keys(&it.arguments_with("text".into(), 0)).is_empty();
        reads.sort_by_key(|it| has_key(it));
        let writer = |example: &&Example| {
            let mut creators = example.creators();
            if creators.is_empty() && !is_creator(example) {
                creators.extend(likeliest_creator(example, &writers));
            }
            let arguments = example.arguments_with("text".into(), 0);
            let has_amount = fields::of(&arguments).iter().any(|field| field.is_amount());
            Writer {
                name: example.name.clone(),
                creators: creators.iter().map(|it| it.name.clone()).collect(),
                takes: example.takes,
                whole_stock: example
                    .profile
                    .as_ref()
                    .and_then(|it| it.stock)
                    .filter(|_| has_amount),
            }
        };
        Races {
            writers: writers.iter().map(writer).collect(),
            reads: reads.iter().map(|it| (it.name.clone(), has_key(it))).collect(),
        }
    }

    pub(crate) fn writers(&self) -> impl Iterator<Item = &str> {
        self.writers.iter().map(|writer| writer.name.as_str())
    }

    /// The named workloads that come before the other fixed ones, and those that come after.
    pub(crate) fn fixed(&self, with_kills: bool) -> [Vec<(String, Workload)>; 2] {
        let (mut early, mut late) = (Vec::new(), Vec::new());
        for (index, writer) in self.writers.iter().enumerate() {
            let race = |variant: &str, keys, amount, client| {
                let steps = self.race([writer; 2], keys, amount, client, None);
                (format!("race:{}{variant}", writer.name), Workload::new(steps))
            };
            let first = if index < EARLY_WRITERS { &mut early } else { &mut late };
            first.push(race("", [1, 2], None, 1));
            let second = if index < EARLY_WRITERS / 2 { &mut early } else { &mut late };
            second.push(race(":one-key", [1, 1], None, 1));
            late.extend(writer.whole_stock.map(|all| race(":whole-stock", [1, 1], Some(all), 1)));
            early.extend((index == 0).then(|| race(":two-clients", [1, 2], None, 2)));
        }
        if let Some(writer) = self.writers.first().filter(|_| with_kills) {
            early.extend(CHANGES_BEFORE_KILL.map(|changes| {
                (format!("kill-after-{changes}-file-changes"), self.kill(writer, changes))
            }));
        }
        [early, late]
    }

    /// Any two writes, one of which may be late, cancelled or another client's.
    pub(super) fn draw(&self, dice: &mut Dice<'_>) -> Option<Workload> {
        let all = Vec::from_iter(&self.writers);
        let one = (!all.is_empty()).then(|| dice.pick(&all))?;
        let another = dice.pick(&all);
        let pair = [one, dice.pick(&[one, another])];
        let (keys, client) = (dice.pick(&[[1, 1], [1, 2]]), dice.pick(&[1, 1, 2]));
        let amount = dice.pick(&[None, one.whole_stock]);
        let delay = dice.pick(&[None, None, Some(one.takes / 2)]);
        let steps = self.race(pair, keys, amount, client, delay);
        Some(Workload { cancels: dice.pick(&[false, false, true]), ..Workload::new(steps) })
    }

    fn race(
        &self,
        pair: [&Writer; 2],
        keys: [u32; 2],
        amount: Option<u64>,
        second_client: usize,
        delay: Option<Duration>,
    ) -> Vec<Step> {
        let write = |index: usize| {
            let call = KeyedCall::new(&pair[index].name, keys[index], index as u32 + 1);
            Step::from(Action::Keyed(KeyedCall { amount, ..call }))
        };
        let mut steps = creations(pair.into_iter().zip(keys));
        steps.extend((!steps.is_empty()).then(|| Action::Barrier.into()));
        steps.push(write(0).overlap());
        steps.extend(delay.map(|delay| Step::from(Action::Idle(delay)).client(second_client)));
        steps.extend([write(1).client(second_client), Action::Settle.into()]);
        steps.extend(self.read_back(keys));
        steps
    }

    /// Writes once and restarts the server, then kills the server during or after a second write,
    /// and reads both keys back.
    fn kill(&self, writer: &Writer, changes: u32) -> Workload {
        let write = |key| Action::Keyed(KeyedCall::new(&writer.name, key, key));
        let mut steps = creations([(writer, 1), (writer, 2)]);
        let arm = Action::KillAfterFileChanges(changes);
        let actions = [write(1), Action::Settle, Action::Restart, arm, write(2), Action::Kill];
        steps.extend(actions.map(Step::from).into_iter().chain(self.read_back([1, 2])));
        Workload::new(steps)
    }

    fn read_back(&self, keys: [u32; 2]) -> impl Iterator<Item = Step> {
        let reads = self.reads.iter().flat_map(move |(name, has_key)| {
            let count = if *has_key && keys[0] != keys[1] { 2 } else { 1 };
            keys.into_iter().take(count).map(move |key| KeyedCall::new(name, key, 0))
        });
        reads.take(MOST_READS).map(|call| Action::Keyed(call).into())
    }
}

/// The calls that make what each writer works on, each once.
fn creations<'a>(writers: impl IntoIterator<Item = (&'a Writer, u32)>) -> Vec<Step> {
    let mut steps = Vec::new();
    for (writer, key) in writers {
        for creator in &writer.creators {
            let step = Step::from(Action::Keyed(KeyedCall::new(creator, key, 0)));
            steps.extend((!steps.contains(&step)).then_some(step));
        }
    }
    steps
}

fn is_creator(example: &Example) -> bool {
    fields::words(&example.name).iter().any(|word| CREATE_VERBS.contains(&word.as_str()))
}

/// How well `creator` suits `example`, by their names. Less is better.
pub(crate) fn distance(example: &Example, creator: &Example) -> impl Ord + use<> {
    let own = fields::words(&example.name);
    let shared = fields::words(&creator.name).into_iter().filter(|word| own.contains(word));
    (!is_creator(creator), std::cmp::Reverse(shared.count()))
}

/// The tool most likely to create the object that `example` works on. A tool such as `delete` may
/// succeed when there is no object, and a race of two such calls would test nothing.
fn likeliest_creator<'a>(example: &Example, writers: &[&'a Example]) -> Option<&'a Example> {
    let creators = writers.iter().copied().filter(|it| is_creator(it) && it.creator().is_none());
    creators.min_by_key(|creator| distance(example, creator))
}
