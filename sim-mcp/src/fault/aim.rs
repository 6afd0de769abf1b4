//! Matches decoded traffic against a `When`, and tells the network how to treat each picked write.

use std::cell::Cell;
use std::rc::Rc;

use sim_core::{Finding, Node, ext};
use sim_net::tap::{self, Channel, Treatment};

use super::{FaultAction, Gate, When, session};
use crate::wire::{Recorder, Watcher, WrittenPiece};

/// Runs once the picked bytes have reached their receiver.
pub(super) type Callback = Box<dyn FnOnce()>;

/// What happens to the picked bytes.
enum Effect {
    Now(Treatment),
    OnArrival(Callback),
    Nothing,
}

struct Aim<F> {
    when: When,
    acts_last: bool,
    effect: F,
    seen: usize,
    /// The channels and senders on which a picked message is still being written.
    unfinished: Vec<(u64, Node)>,
    /// The callbacks that wait for delivery, each with its channel, its sender and the stream
    /// offset that must have arrived.
    awaited: Vec<((u64, Node), u64, Callback)>,
}

fn aim(when: When, acts_last: bool, effect: impl FnMut(&WrittenPiece<'_>) -> Effect + 'static) {
    let aim = Aim { when, acts_last, effect, seen: 0, unfinished: Vec::new(), awaited: Vec::new() };
    Recorder::shared().borrow_mut().watch(aim);
}

impl<F: FnMut(&WrittenPiece<'_>) -> Effect> Watcher for Aim<F> {
    fn see(&mut self, piece: &WrittenPiece<'_>) -> Option<Treatment> {
        let flow = (piece.channel.id, piece.sender);
        let continues =
            piece.last && self.unfinished.extract_if(.., |other| *other == flow).count() > 0;
        if !continues {
            let fits = piece.first && self.when.fits(piece);
            self.seen += usize::from(fits);
            if !fits || !self.when.picks(self.seen) {
                return None;
            }
            if self.acts_last && !piece.last {
                self.unfinished.push(flow);
                return None;
            }
        }
        match (self.effect)(piece) {
            Effect::Now(verdict) => return Some(verdict),
            Effect::OnArrival(callback) => self.awaited.push((flow, piece.end, callback)),
            Effect::Nothing => {}
        }
        None
    }

    fn delivered(&mut self, channel: Channel, sender: Node, offset: u64) {
        let arrived = self
            .awaited
            .extract_if(.., |(flow, end, _)| *flow == (channel.id, sender) && *end <= offset);
        for (_, _, callback) in arrived {
            // Deferred, because the network is in the middle of a delivery.
            ext::call_at(sim_core::time::Instant::now(), callback);
        }
    }
}

pub(super) fn open_on_arrival(when: When, gate: Gate) {
    aim(when, true, move |_| {
        let gate = gate.clone();
        Effect::OnArrival(Box::new(move || gate.open()))
    });
}

pub(super) fn inject(when: When, action: FaultAction) {
    let hold = tap::Valve::new();
    if let FaultAction::HoldUntil(until) = &action {
        let hold = hold.clone();
        aim(until.clone(), true, move |_| {
            let hold = hold.clone();
            Effect::OnArrival(Box::new(move || hold.release()))
        });
    }
    let struck = Rc::new(Cell::new(false));
    let (description, witness) = (when.to_string(), struck.clone());
    ext::at_end(move |findings| {
        let unused =
            Finding::warning("fault-unused", format!("no {description} came for its fault"));
        findings.extend((!witness.get()).then_some(unused));
    });
    aim(when, action.acts_last(), move |piece| {
        struck.set(true);
        effect(&action, piece, &hold).unwrap_or_else(|problem| {
            Finding::unsupported(problem).fail();
            Effect::Nothing
        })
    });
}

fn effect(
    action: &FaultAction,
    piece: &WrittenPiece<'_>,
    hold: &tap::Valve,
) -> Result<Effect, String> {
    let find = |name| {
        Node::find(name)
            .ok_or_else(|| format!("a fault names the node {name:?}, and there is none"))
    };
    Ok(Effect::Now(match *action {
        FaultAction::Delay(delay) => Treatment::Delay(delay),
        FaultAction::HoldUntil(_) | FaultAction::Withhold => Treatment::Hold(hold.clone()),
        FaultAction::Split(gap) => Treatment::Split { at: piece.length / 2, gap },
        FaultAction::Merge(longest) => Treatment::Merge(longest),
        FaultAction::Cut(place) => Treatment::Reset { at: place.offset(piece.length) },
        FaultAction::Close(place) => Treatment::Close { at: place.offset(piece.length) },
        FaultAction::StopReading(duration) => Treatment::StopReading(duration),
        FaultAction::Stall { ref node, duration } => Treatment::Stall(find(node)?, duration),
        FaultAction::Crash { ref node, restart } => Treatment::Crash { node: find(node)?, restart },
        FaultAction::EndSession => return Ok(Effect::OnArrival(session::end(piece))),
    }))
}
