//! The serial orders that could explain a race.

use super::{Event, Race, facts};
use crate::wire::Stamp;
use crate::workload::Action;

/// Each order takes several runs of the program.
const MOST_ORDERS: usize = 24;
const MOST_OPTIONAL: usize = 4;

/// One place in a serial order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slot {
    /// The index of the event that is repeated.
    pub event: usize,
    /// Whether its result must be the one that the race got.
    pub is_compared: bool,
}

/// One time that an event took effect, or may have.
#[derive(Clone, Copy)]
struct Effect {
    slot: Slot,
    is_optional: bool,
}

/// The orders in which every answered call happened, unless it was refused. A call that got no
/// result, and each copy of one that was sent again, may or may not have. `None` if there are too many.
pub(super) fn strict(race: &Race) -> Option<Vec<Vec<Slot>>> {
    all(race, |index, event| (event.is_refusal, Slot { event: index, is_compared: true }))
}

/// The orders in which, besides, a failed call may or may not have happened, and a kill may have
/// undone the writes since the last restart.
pub(super) fn lenient(race: &Race) -> Option<Vec<Vec<Slot>>> {
    all(race, |index, event| {
        let has_failed = event.result.as_ref().is_some_and(facts::is_error);
        let may_fail = has_failed && (event.is_write() || race.had_fault);
        let later = race.events[index..].iter().map(|later| &later.action);
        let mut stops = later.filter(|it| matches!(it, Action::Restart | Action::Kill));
        let may_be_undone = event.is_write() && stops.next() == Some(&Action::Kill);
        let is_optional = event.is_refusal || may_fail || may_be_undone;
        (is_optional, Slot { event: index, is_compared: !may_fail })
    })
}

/// The race without its last group of writes. It shows which parts of the reads those change.
pub(super) fn baseline(race: &Race) -> Vec<Slot> {
    let events = &race.events;
    let is_racing = |event: &Event| event.is_write() && events.iter().any(|it| it.overlaps(event));
    let last = events.iter().rposition(is_racing).or(events.iter().rposition(Event::is_write));
    let before = &events[..last.unwrap_or_default()];
    let first = before.iter().rposition(|event| event.call().is_none()).unwrap_or_default();
    let mut barriers =
        (last.unwrap_or_default()..events.len()).filter(|it| events[*it].call().is_none());
    let group = first..barriers.next().unwrap_or(events.len());
    let kept =
        (0..events.len()).filter(|index| !group.contains(index) || !events[*index].is_write());
    kept.map(|event| Slot { event, is_compared: true }).collect()
}

/// `answered` says whether a call with a result is optional, and how it is compared.
fn all(race: &Race, answered: impl Fn(usize, &Event) -> (bool, Slot)) -> Option<Vec<Vec<Slot>>> {
    let mut effects = Vec::new();
    for (index, event) in race.events.iter().enumerate() {
        let is_known = event.result.is_some() || event.call().is_none();
        let (is_optional, slot) = answered(index, event);
        // A read changes nothing, so one that need not match is left out.
        if is_known && !(event.is_read && is_optional) {
            effects.push(Effect { slot, is_optional });
        }
        let copies = event.deliveries.saturating_sub(is_known.into());
        let copy = Effect { slot: Slot { is_compared: false, ..slot }, is_optional: true };
        effects.extend(std::iter::repeat_n(copy, if event.is_write() { copies } else { 0 }));
    }
    let optional = effects.iter().filter(|effect| effect.is_optional).count();
    if optional > MOST_OPTIONAL {
        return None;
    }
    let mut orders = Vec::new();
    for omitted in 0..1u32 << optional {
        let mut bits = (0..).map(|bit| omitted >> bit & 1 == 1);
        let kept = effects.iter().filter(|it| !it.is_optional || bits.next() == Some(false));
        arrange(race, &mut Vec::new(), kept.map(|effect| effect.slot).collect(), &mut orders)?;
    }
    Some(orders)
}

/// Adds each order of `rest` in which no call comes before one that had ended when it began.
fn arrange(
    race: &Race,
    done: &mut Vec<Slot>,
    rest: Vec<Slot>,
    orders: &mut Vec<Vec<Slot>>,
) -> Option<()> {
    let Some(deadline) = rest.iter().map(|slot| latest(race, *slot)).min() else {
        orders.extend((!orders.contains(done)).then(|| done.clone()));
        return (orders.len() <= MOST_ORDERS).then_some(());
    };
    for (index, slot) in rest.iter().enumerate() {
        if race.events[slot.event].span.start <= deadline {
            done.push(*slot);
            arrange(race, done, [&rest[..index], &rest[index + 1..]].concat(), orders)?;
            done.pop();
        }
    }
    Some(())
}

/// When the call had surely taken effect. Without a result, only a later wait or stop shows that.
fn latest(race: &Race, slot: Slot) -> Stamp {
    let (event, last) = (&race.events[slot.event], race.events.iter().map(|it| it.span.end).max());
    if slot.is_compared {
        return event.span.end;
    }
    let is_quiet =
        |it: &&Event| matches!(it.action, Action::Settle | Action::Restart | Action::Kill);
    let before_quiet =
        |quiet: &Event| Stamp { step: quiet.span.start.step - 1, ..quiet.span.start };
    race.events[slot.event..]
        .iter()
        .find(is_quiet)
        .map(before_quiet)
        .or(last)
        .unwrap_or(event.span.end)
}
