//! The workloads for a catalogue that a survey has found.
//!
//! A few fixed workloads apply every exercise to every tool, so that coverage does not depend on
//! lucky seeds. Drawn workloads then mix the same steps at random.

use std::time::Duration;

use proptest::strategy::{NewTree, Strategy};
use proptest::test_runner::TestRunner;
use serde_json::Value;

use super::mix::Dice;
use super::race::Races;
use super::shrink::Tree;
use super::{Action, Exercise, Ingredient, Mix, Step, Workload};
use crate::auth::TokenHabit;
use crate::check::Reliability;
use crate::client::TaskWait;
use crate::harness::Example;
use crate::{Style, client, server};

/// How long to wait after a cancel, beyond the call's usual time, so that the cancelled handler can
/// finish or crash.
const CLEANUP_WAIT: Duration = Duration::from_secs(1);
/// Longer than programs commonly keep a stream, a connection or a process that they no longer need.
const RELEASE_WAIT: Duration = Duration::from_secs(65);
/// Long enough for a server's output buffers to fill.
const READER_PAUSE: Duration = Duration::from_secs(30);
/// Enough cancels or cuts of one tool to drain a small pool that loses a slot to each.
const INTERRUPTIONS: u32 = 6;
/// How many calls lie between two counts of resources, shared among the tools.
const CALLS_BETWEEN_COUNTS: usize = 40;
/// The range of drawn race indices. It exceeds the races of any catalogue, and indices wrap round.
const RACES: usize = 1000;

/// What the workloads need to know beside the catalogue.
#[derive(Clone, Copy, Default)]
pub(crate) struct Setting {
    /// One process serves every client over HTTP.
    pub is_shared: bool,
    /// A program runs in real time, so long waits cannot be skipped.
    pub is_live: bool,
    /// The server is ours, so its habits can vary.
    pub varies_server: bool,
    /// Our client speaks to the server itself, so that it may be killed and started again.
    pub may_kill: bool,
    /// The run has an authorization server.
    pub has_auth: bool,
}

/// Makes the workloads for one catalogue.
pub(crate) struct Plan<'a> {
    /// The calls that the survey found. The first is the *leading call*, which the workloads use
    /// when they need only one.
    catalogue: &'a [Example],
    setting: Setting,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(catalogue: &'a [Example], setting: Setting) -> Plan<'a> {
        Plan { catalogue, setting }
    }

    /// The fixed workloads, by the names under which reports count them. The first is the one at
    /// which seeds aim their departures.
    pub(crate) fn fixed(&self) -> Vec<(String, Workload)> {
        let is_live = self.setting.is_live;
        let exercises = Exercise::ALL.into_iter().filter(|it| !is_live || !it.waits());
        let exercises = exercises.map(|it| (it.name(), Workload::new(self.steps(it))));
        let mut fixed = vec![("main".to_owned(), Workload::new(self.main()).with_cancels())];
        let provoking = Workload { provoke: true, ..Workload::new([call(&self.catalogue[0])]) };
        fixed.extend((!is_live).then(|| ("provocations".to_owned(), provoking)));
        let reading =
            Workload { cancel_and_read: true, ..Workload::new([call(&self.catalogue[0])]) };
        fixed.extend(
            (!is_live && self.setting.is_shared).then(|| ("cancel-and-read".to_owned(), reading)),
        );
        fixed.extend(exercises.filter(|(_, workload)| !workload.steps.is_empty()));
        fixed.iter_mut().for_each(|(_, workload)| workload.recheck = true);
        let [early, late] = self.races().fixed(self.setting.may_kill);
        fixed.splice(1..1, early);
        fixed.splice(1..1, super::api_faults::fixed(self.catalogue, &probe(self.catalogue)));
        fixed.splice(1..1, self.tokens().into_iter().chain(self.tasks()));
        fixed.extend(late.into_iter().chain(self.habits().into_iter().filter(|_| !is_live)));
        fixed
    }

    /// The races of the catalogue. A live program gets none, because it keeps its files between
    /// runs.
    pub(crate) fn races(&self) -> Races {
        if self.setting.is_live { Races::default() } else { Races::new(self.catalogue) }
    }

    /// The steps that `step` stands for.
    pub(crate) fn expand(&self, step: &Step) -> Vec<Step> {
        match step.action {
            Action::Exercise(exercise) => self.steps(exercise),
            Action::Race(index) => {
                let races = self.races().fixed(false).concat();
                let race = index.checked_rem(races.len()).map(|it| races[it].1.steps.clone());
                race.unwrap_or_else(|| self.steps(Exercise::Overlaps))
            }
            _ => vec![step.clone()],
        }
    }

    /// The steps of `exercise`. There are none if it does not apply.
    fn steps(&self, exercise: Exercise) -> Vec<Step> {
        match exercise {
            _ if self.catalogue.is_empty() => Vec::new(),
            Exercise::Cuts | Exercise::TwoClients if !self.setting.is_shared => Vec::new(),
            Exercise::Overlaps => self.overlaps(),
            Exercise::UnusualArguments => self.unusual_arguments(),
            Exercise::FailingTools => self.failing_tools(),
            Exercise::Cancels => self.cancels(),
            Exercise::Cuts => self.cuts(),
            Exercise::TwoClients => self.two_clients(),
            Exercise::CloseInFlight => self.close_in_flight(),
            Exercise::PausedReader => self.paused_reader(),
            Exercise::ManyCalls => self.many_calls(),
        }
    }

    pub(crate) fn drawn(&self) -> Source {
        let mut names: Vec<_> = self.working().map(|example| example.name.clone()).collect();
        if names.is_empty() {
            names.push(self.catalogue[0].name.clone());
        }
        Source::Drawn {
            mix: mix(self.setting.is_shared, self.setting.is_live),
            names,
            races: self.races(),
            servers: self.server_habits().into_iter().map(|(_, habits)| habits).collect(),
        }
    }

    /// The calls that succeeded in the survey, except list requests, which the SDK answers and not
    /// the program's own code.
    fn working(&self) -> impl Iterator<Item = &'a Example> + Clone + use<'a> {
        self.catalogue.iter().filter(|example| {
            !example.params.is_null()
                && matches!(example.reliability(), Reliability::Works | Reliability::DependsOnState)
        })
    }

    fn longest(&self) -> Duration {
        self.catalogue.iter().map(|example| example.takes).max().unwrap_or_default()
    }

    /// A moment at which a call has reached the server and, unless it is instant, is being handled.
    fn midway(&self, example: &Example) -> Duration {
        let one_way = Duration::from_micros(if self.setting.is_shared { 600 } else { 30 });
        one_way.max(example.takes / 2)
    }

    /// The main workload: the leading call twice at once, right after connecting, and then each
    /// other call.
    ///
    /// A saved case that has no input belongs to this workload, so its steps must stay as they are.
    fn main(&self) -> Vec<Step> {
        let lead = &self.catalogue[0];
        let can_overlap = lead.profile.as_ref().is_none_or(|profile| !profile.is_exclusive);
        let mut steps = Vec::from_iter(can_overlap.then(|| call(lead).overlap()));
        steps.push(call(lead));
        let others = self.catalogue[1..].iter().filter(|example| match example.reliability() {
            Reliability::Works | Reliability::DependsOnState => {
                !example.params.is_null() && example.link.is_none()
            }
            Reliability::ErrorPath => false,
            Reliability::Broken => true,
        });
        steps.extend(others.map(call));
        // A server that a cancel has broken often dies only at its next input, which is the probe.
        steps.push(idle(self.longest() + CLEANUP_WAIT));
        steps.extend((self.setting.is_shared && can_overlap).then(|| call(lead).client(2)));
        steps
    }

    /// Each call with itself, at once and staggered, and then with all the others.
    fn overlaps(&self) -> Vec<Step> {
        let with_itself = self.working().flat_map(|example| {
            let (first, stagger) = (call(example).overlap(), idle(self.midway(example)));
            [first.clone(), first.clone(), call(example), first, stagger, call(example)]
        });
        let forwards = self.working().map(|example| call(example).overlap());
        let mut steps: Vec<_> = with_itself.collect();
        if self.working().count() > 1 {
            let backwards: Vec<_> = forwards.clone().collect();
            steps.extend(forwards.chain([idle(self.longest())]).chain(backwards.into_iter().rev()));
        }
        steps
    }

    fn unusual_arguments(&self) -> Vec<Step> {
        let styled = |example: &'a Example| {
            example.unusual_styles().map(move |(style, _)| call(example).style(style))
        };
        self.working().flat_map(styled).collect()
    }

    /// Calls each failing tool repeatedly, and then twice at once. An error path can leak a lock,
    /// and a tool that breaks after some use needs several calls to show it.
    fn failing_tools(&self) -> Vec<Step> {
        let failing = self.catalogue.iter().filter(|example| {
            matches!(example.reliability(), Reliability::ErrorPath | Reliability::Broken)
        });
        let repeated = |example| {
            let alone = std::iter::repeat_n(call(example), INTERRUPTIONS as usize);
            alone.chain([call(example).overlap(), call(example)])
        };
        failing.flat_map(repeated).collect()
    }

    /// Interrupts each call at moments spread over its duration, and then while an identical call
    /// runs that must finish.
    fn interruptions(&self, interrupt: fn(Step, Duration) -> Step) -> Vec<Step> {
        let mut steps = Vec::new();
        for example in self.working() {
            let (midway, wait) = (self.midway(example), idle(example.takes + CLEANUP_WAIT));
            for part in 1..=INTERRUPTIONS {
                let moment = midway * 2 * part / (INTERRUPTIONS + 1);
                steps.extend([interrupt(call(example), moment), wait.clone()]);
            }
            steps.extend([interrupt(call(example), midway).overlap(), call(example), wait.clone()]);
            steps.extend([call(example).overlap(), interrupt(call(example), midway), wait]);
        }
        steps
    }

    fn cancels(&self) -> Vec<Step> {
        let mut steps = self.interruptions(Step::cancel);
        steps.extend((!steps.is_empty()).then(|| idle(RELEASE_WAIT)));
        steps
    }

    fn cuts(&self) -> Vec<Step> {
        let beside_twin = self.working().flat_map(|example| {
            let dropped =
                Step { cuts_own_connection: true, ..call(example).cut(self.midway(example)) };
            [dropped.overlap(), call(example), idle(example.takes + CLEANUP_WAIT)]
        });
        beside_twin.chain(self.interruptions(Step::cut)).collect()
    }

    /// Two sessions make the same calls with the same ids. Each cancels its own once, since either
    /// may be the one that a shared table forgets. The second later leaves with calls in flight.
    /// Then each in turn is replaced while the other stays.
    fn two_clients(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for example in self.working() {
            let (both, wait) = (call(example).overlap(), idle(example.takes * 2 + CLEANUP_WAIT));
            let cancelled = both.clone().cancel(self.midway(example));
            for (client, calls) in
                [(1, [&both, &both, &cancelled]), (2, [&both, &cancelled, &both])]
            {
                let paced = calls.into_iter().flat_map(|call| [call.clone(), wait.clone()]);
                steps.extend(paced.map(|step| step.client(client)));
            }
        }
        steps.extend(self.working().map(|example| call(example).overlap()));
        steps.extend(self.close_in_flight().into_iter().map(|step| step.client(2)));
        let lead = self.working().next().unwrap_or(&self.catalogue[0]);
        for (leaving, staying) in [(1, 2), (2, 1)].repeat(2) {
            let both = [call(lead).overlap().client(leaving), call(lead).client(staying)];
            let leave =
                [Step::from(Action::Reconnect), idle(CLEANUP_WAIT)].map(|it| it.client(leaving));
            steps.extend(
                [[Action::Barrier.into()].as_slice(), &both, &[Action::Barrier.into()], &leave]
                    .concat(),
            );
        }
        steps
    }

    fn close_in_flight(&self) -> Vec<Step> {
        let Some(midway) = self.working().map(|example| self.midway(example)).max() else {
            return Vec::new();
        };
        let calls = self.working().map(|example| call(example).overlap());
        calls.chain([idle(midway), Action::Reconnect.into(), idle(self.longest())]).collect()
    }

    /// The client reads nothing while the server has as much as possible to write. A second
    /// client should not notice.
    fn paused_reader(&self) -> Vec<Step> {
        let mut steps = vec![Action::Subscribe.into(), Action::PauseReading(READER_PAUSE).into()];
        for example in self.working() {
            steps.extend([call(example).style(Style::Large).overlap(), call(example).overlap()]);
        }
        steps.push(call(&self.catalogue[0]));
        if self.setting.is_shared {
            let others =
                [idle(self.longest() + CLEANUP_WAIT)].into_iter().chain(self.working().map(call));
            steps.extend(others.map(|step| step.client(2)));
        }
        steps
    }

    fn many_calls(&self) -> Vec<Step> {
        let round: Vec<_> = self.working().map(call).collect();
        let Some(rounds) = CALLS_BETWEEN_COUNTS.checked_div(round.len()) else { return Vec::new() };
        let count = [idle(RELEASE_WAIT), Action::CountResources.into()];
        // What a cancelled call or an ended session leaves behind counts too.
        let mut endings = Vec::from_iter(self.working().map(|it| call(it).cancel(self.midway(it))));
        endings.extend(self.setting.is_shared.then(|| Action::Reconnect.into()));
        let calls = vec![round.clone(); rounds.clamp(3, 20)].concat();
        let batch = [calls, vec![endings; 3].concat(), count.to_vec()].concat();
        [round, count.into(), batch.clone(), batch].concat()
    }

    /// A workload for each habit of our client and of our server. Each overlaps and cancels a call.
    fn habits(&self) -> Vec<(String, Workload)> {
        let lead = self.working().next().unwrap_or(&self.catalogue[0]);
        let cancelled = call(lead).cancel(self.midway(lead));
        let steps = [call(lead).overlap(), call(lead), cancelled, idle(lead.takes + CLEANUP_WAIT)];
        let usual = Workload::new(steps).with_recheck();
        // The first of each list is the default.
        let (clients, servers) = (client::Habits::variants(), self.server_habits());
        let workload = |index: usize| {
            let (client, server) = (clients.get(index).copied(), servers.get(index).copied());
            let names = [client.map(|it| it.0), server.map(|it| it.0)];
            let workload = Workload {
                client: client.unwrap_or_default().1,
                server: server.unwrap_or_default().1,
                ..usual.clone()
            };
            (Vec::from_iter(names.into_iter().flatten()).join("+"), workload)
        };
        (1..clients.len().max(servers.len())).map(workload).collect()
    }

    /// A workload for each habit of tokens. Calls overlap when one expires.
    fn tokens(&self) -> Vec<(String, Workload)> {
        let lead = self.working().next().unwrap_or(&self.catalogue[0]);
        let can_overlap = lead.profile.as_ref().is_none_or(|profile| !profile.is_exclusive);
        let pair = [Step { overlap: can_overlap, ..call(lead) }, call(lead), idle(RELEASE_WAIT)];
        let steps = [&pair[..], &pair, &pair, &[Action::Reconnect.into(), call(lead)]].concat();
        // The other habits are those of our own server.
        let applies =
            |habit: &TokenHabit| self.setting.varies_server || *habit == TokenHabit::ShortLived;
        let habits = TokenHabit::unusual().filter(|it| self.setting.has_auth && applies(&it.1));
        habits
            .map(|(name, tokens)| (name, Workload { tokens, ..Workload::new(steps.clone()) }))
            .collect()
    }

    /// The tools that run as tasks, with each way of waiting for one, and cancelled as they end.
    fn tasks(&self) -> Vec<(String, Workload)> {
        let tools: Vec<_> = self.working().filter(|example| example.is_task).collect();
        let pairs = || tools.iter().flat_map(|it| [call(it).overlap(), call(it)]).collect();
        let cancel = |it: &Example| [1, 2, 3].map(|third| call(it).cancel(it.takes * third / 3));
        let cancels = tools.iter().flat_map(|it| cancel(it)).chain([idle(CLEANUP_WAIT)]).collect();
        let plans: [(&str, TaskWait, Vec<Step>); 3] = [
            ("tasks-awaited", TaskWait::Result, pairs()),
            ("tasks-two-waiters", TaskWait::TwoWaiters, pairs()),
            ("tasks-cancelled", TaskWait::Result, cancels),
        ];
        let workloads = plans.into_iter().map(|(name, task_wait, steps)| {
            let client = client::Habits { task_wait, ..Default::default() };
            (name.into(), Workload { client, ..Workload::new(steps).with_recheck() })
        });
        workloads.filter(|_| !tools.is_empty()).collect()
    }

    fn server_habits(&self) -> Vec<(&'static str, server::Habits)> {
        let mut habits = server::Habits::variants();
        habits.truncate(if self.setting.varies_server { habits.len() } else { 1 });
        habits
    }
}

/// What drawn workloads of surveyed calls are made of.
pub(super) fn mix(is_shared: bool, is_live: bool) -> Mix {
    use Ingredient::*;
    let mut kinds = vec![Example, Overlap, Cancel, UnusualArguments];
    if !is_live {
        kinds.extend([Subscribe, PauseReading, Idle, Reconnect, EdgeIds, ClientHabits]);
    }
    Mix::new(kinds).clients(if is_shared { 3 } else { 1 })
}

/// The workloads for a client that drives itself: one for each habit of our server.
pub(crate) fn for_own_client(is_live: bool, has_auth: bool) -> (Vec<(String, Workload)>, Source) {
    let mut habits = server::Habits::variants();
    habits.truncate(if is_live { 1 } else { habits.len() });
    let workload =
        |&(name, server): &(&str, _)| (name.into(), Workload { server, ..Workload::default() });
    let mut fixed: Vec<_> = habits.iter().map(workload).collect();
    let tokens = TokenHabit::unusual().filter(|_| has_auth);
    fixed.splice(
        1..1,
        tokens.map(|(name, tokens)| (name, Workload { tokens, ..Workload::default() })),
    );
    (fixed, Source::ServerHabits(habits.into_iter().map(|(_, habits)| habits).collect()))
}

/// The simplest call that shows whether the server can be reached.
pub(crate) fn probe(catalogue: &[Example]) -> Action {
    let is_list =
        |it: &&Example| it.reliability() == Reliability::Works && it.params == Value::Null;
    Action::Call(catalogue.iter().rfind(is_list).unwrap_or(&catalogue[0]).name.clone())
}

fn call(example: &Example) -> Step {
    Action::Call(example.name.clone()).into()
}

fn idle(time: Duration) -> Step {
    Action::Idle(time).into()
}

/// Where a seed's workload comes from. The workloads shrink like those of a [`Mix`].
#[derive(Debug)]
pub(crate) enum Source {
    Fixed(Workload),
    Drawn {
        mix: Mix,
        names: Vec<String>,
        races: Races,
        servers: Vec<server::Habits>,
    },
    ServerHabits(Vec<server::Habits>),
    /// For a catalogue that only the run itself will find.
    Surveyed(Mix),
}

impl Strategy for Source {
    type Tree = Tree;
    type Value = Workload;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let dice = &mut Dice(runner);
        let workload = match self {
            Source::Fixed(workload) => workload.clone(),
            Source::Surveyed(mix) if dice.one_in(3) => mix.draw(dice),
            Source::Surveyed(_) if dice.one_in(2) => {
                Workload::new([Action::Race(dice.below(RACES))])
            }
            Source::Surveyed(_) => {
                let exercise = Action::Exercise(dice.pick(&Exercise::ALL));
                let provoke = dice.pick(&[false, false, false, true]);
                Workload {
                    provoke,
                    cancel_and_read: provoke,
                    ..Workload::new([exercise]).with_recheck()
                }
            }
            Source::ServerHabits(all) => Workload { server: dice.pick(all), ..Workload::default() },
            Source::Drawn { mix, names, races, servers } => {
                if let Some(race) = races.draw(dice).filter(|_| dice.one_in(2)) {
                    return Ok(Tree::new(race, false));
                }
                let mut workload = Workload { server: dice.pick(servers), ..mix.draw(dice) };
                // A saved case names its tools, so that it survives a change to their list.
                for step in &mut workload.steps {
                    if let Action::Example(index) = step.action {
                        step.action = Action::Call(names[index % names.len()].clone());
                    }
                }
                workload
            }
        };
        Ok(Tree::new(workload, false))
    }
}
