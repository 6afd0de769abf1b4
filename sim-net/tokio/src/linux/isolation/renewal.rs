//! Separates a program's own failures from those caused by all nodes sharing one process.
//!
//! A real program starts with fresh statics. Here a restarted program finds the old values: a
//! logger that is installed already, or a channel to a dead task. So a run that fails after a
//! restart is repeated as a *trial*, in which the executable's statics are reset at each restart.
//! That also resets them for every other node, so nothing that the trial finds is reported. The
//! trial only decides whether the original failure counts.

use std::any::TypeId;
use std::cell::RefCell;
use std::io;

use sim_core::{Finding, Node, Outcome, ext};

use crate::platform::statics::Snapshot;

const RULE: &str = "stale-statics";
const ADVICE: &str = "let the program's set-up run twice: use `try_init` for a logger, and keep \
                      state in values that `main` owns";

/// When a run puts the statics back as they were before its first program started.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Renewal {
    #[default]
    Never = 0,
    AtRestart = 1,
    AtEveryStart = 2,
}

impl Renewal {
    pub(super) fn from_byte(byte: u8) -> Renewal {
        let all = [Renewal::AtRestart, Renewal::AtEveryStart];
        all.into_iter().find(|renewal| *renewal as u8 == byte).unwrap_or_default()
    }
}

#[derive(Default)]
struct Starts {
    renewal: Renewal,
    /// In a trial, the statics before the first start.
    fresh: Option<Snapshot>,
    any: bool,
    programs: Vec<TypeId>,
    crashed: Vec<Node>,
    has_restarted: bool,
}

thread_local!(static STARTS: RefCell<Starts> = RefCell::default());

/// Call this on the simulation thread, before the run.
pub(super) fn begin(renewal: Renewal) {
    STARTS.with_borrow_mut(|starts| starts.renewal = renewal);
}

/// Notes that a runtime is about to start: for a program, which is known by the type of its `main`,
/// or for a bare future.
pub(crate) fn before_start(program: Option<TypeId>) {
    STARTS.with_borrow_mut(|starts| {
        if !std::mem::replace(&mut starts.any, true) {
            ext::on_crash(|node| STARTS.with_borrow_mut(|starts| starts.crashed.push(node)));
            // Processes point into these, so they must never go back to being uninitialised.
            let _streams = (io::stdin(), io::stdout());
            starts.fresh = (starts.renewal != Renewal::Never).then(Snapshot::take);
        }
        let is_restart = match program {
            Some(program) => starts.programs.contains(&program),
            None => starts.crashed.contains(&Node::current()),
        };
        starts.programs.extend(program.filter(|_| !is_restart));
        starts.has_restarted |= is_restart;
        let is_due = is_restart || (starts.renewal == Renewal::AtEveryStart && program.is_some());
        if let Some(fresh) = starts.fresh.as_ref().filter(|_| is_due) {
            // SAFETY: this process is a trial, whose death or findings count for nothing.
            unsafe { fresh.restore() };
        }
    });
}

/// The trial to make if the run of `seed`, which has just ended, has failed.
pub(super) fn trial_for(seed: u64) -> Renewal {
    STARTS.with_borrow(|starts| match starts.programs.len() {
        _ if starts.has_restarted => Renewal::AtRestart,
        // Programs that clash over a static do so in every run, so checking seed 0 is enough.
        2.. if seed == 0 => Renewal::AtEveryStart,
        _ => Renewal::Never,
    })
}

/// Revises the `outcome` of a failed run by that of its `trial`, which is `None` if that died.
pub(super) fn judge(outcome: &mut Outcome, renewal: Renewal, trial: Option<&Outcome>) {
    let Some(failure) = outcome.primary().cloned() else { return };
    let identity =
        |it: &Finding| (it.rule.clone(), it.party.clone(), it.method.clone(), it.site.clone());
    if trial.is_some_and(|trial| trial.findings.iter().any(|it| identity(it) == identity(&failure)))
    {
        return;
    }
    let got_past = trial.is_some_and(|it| it.primary().is_none_or(|other| other.at > failure.at));
    if !got_past {
        let doubt = "programs in this run shared their statics, which real ones do not; a run with \
                     fresh statics could not show whether that is the cause";
        let primary = outcome.findings.iter_mut().find(|finding| **finding == failure);
        return primary.expect("it is one of them").details.push(doubt.into());
    }
    let finding = if renewal == Renewal::AtRestart {
        outcome.excuse(RULE);
        Finding::warning(
            RULE,
            "a restarted program found the statics of its earlier life, which a real one would \
             not, so this run tests nothing",
        )
    } else {
        Finding::unsupported("the programs of this test share one process, and clash over a static")
    };
    let mut finding = finding.with_detail(format!("only with shared statics: {failure}"));
    finding.details.extend(failure.details.into_iter().chain([ADVICE.to_owned()]));
    finding.at = failure.at;
    outcome.findings = vec![finding];
}
