//! Logs all that is not a write: dials, deliveries, closes, faults and exits.

use std::time::Duration;

use sim_core::Node;
use sim_core::time::Instant;
use sim_net::Fault;
use sim_net::process::ExitStatus;
use sim_net::tap::{self, Channel, ChannelKind, Event};

use super::{Decoder, Direction, Recorder};
use crate::wire::framing::Framer;
use crate::wire::log::{Close, Flow, Link};
use crate::wire::model::{Exit, ExitCause, Hop, Obstacle, Side};

/// A dial this soon after a DNS lookup counts as having begun with that lookup.
const LOOKUP_SLACK: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Process {
    parent: Option<Node>,
    pipes: Option<usize>,
    signalled: bool,
}

impl Recorder {
    pub(super) fn note(&mut self, event: &Event) {
        match *event {
            Event::Resolving { node, ref name, .. } => {
                if sim_net::resolve(name).is_err() {
                    crate::api::log::note_outside(name);
                }
                self.resolving(node, Duration::ZERO);
            }
            Event::Blocked { channel, from, .. } => {
                let stamp = self.stamp();
                self.flow(channel, from).map(|flow| flow.blocked.get_or_insert(stamp));
            }
            Event::EndRead { channel, from, .. } => {
                let stamp = self.stamp();
                self.flow(channel, from).map(|flow| flow.end_read.get_or_insert(stamp));
            }
            Event::Connecting { channel, .. } => self.open(channel),
            Event::Opened { channel, .. } => {
                self.open(channel);
                self.settle(channel, true);
            }
            Event::Refused { channel, injected, .. } => {
                self.open(channel);
                self.settle(channel, false);
                self.count_refusal(channel.client);
                if injected {
                    self.obstruct(channel.client, channel.server, Duration::ZERO, true);
                }
            }
            Event::Delivered { channel, from, offset, .. } => self.delivered(channel, from, offset),
            Event::Read { channel, from, offset, .. } => {
                let stamp = self.stamp();
                if let Some(flow) = self.flow(channel, from) {
                    flow.read.advance(offset, stamp, flow.logged);
                }
            }
            Event::Closed { channel, by, how, injected, .. } => {
                self.settle(channel, false);
                self.closed(channel, by, injected, how == tap::Ending::Reset);
            }
            Event::Ended { channel, from, reset, .. } => self.ended(channel, from, reset),
            Event::Injected { fault, from, to, channel, duration, .. } => {
                self.injected(fault, (from, to), channel, duration);
            }
            Event::Repaired { from, to, channel, .. } => self.repaired((from, to), channel),
            Event::Spawned { parent, child, .. } => {
                self.processes.insert(child.index(), Process { parent, ..Process::default() });
            }
            Event::Signalled { child, .. } => {
                self.processes.entry(child.index()).or_default().signalled = true;
            }
            Event::Exited { child, status, injected, .. } => self.exited(child, status, injected),
            _ => {}
        }
    }

    fn resolving(&mut self, node: Node, delay: Duration) {
        let now = self.stamp();
        let (start, end) = self.lookups.entry(node.index()).or_insert((now, now.at));
        *start = if *end < now.at { now } else { *start };
        *end = (*end).max(now.at + delay);
    }

    fn open(&mut self, channel: Channel) {
        if let Some(&link) = self.channels.get(&channel.id) {
            // Until it opens, the server is a guess among the nodes of a host.
            (self.log.links[link].hop.server, self.log.links[link].channel) =
                (channel.server, channel);
            return;
        }
        let link = match channel.kind {
            _ if self.ignored.contains(&channel.server) => return,
            ChannelKind::Tcp { port, .. } => self.add_link(channel, Some(port)),
            ChannelKind::Stdin | ChannelKind::Stdout => {
                let child = channel.server.index();
                let pipes = self.processes.get(&child).and_then(|process| process.pipes);
                let pipes = pipes.unwrap_or_else(|| self.add_link(channel, None));
                self.processes.entry(child).or_default().pipes = Some(pipes);
                pipes
            }
            _ => return,
        };
        self.channels.insert(channel.id, link);
    }

    fn add_link(&mut self, channel: Channel, port: Option<u16>) -> usize {
        let now = self.stamp();
        let lookup = self.lookups.get(&channel.client.index());
        let lookup = lookup.filter(|(_, end)| now.at <= *end + LOOKUP_SLACK);
        self.log.links.push(Link {
            hop: Hop { client: channel.client, server: channel.server },
            channel,
            port,
            dialed: lookup.map_or(now, |(start, _)| *start),
            settled: None,
            opened: false,
            mcp: false,
            flows: Default::default(),
        });
        let direction = |from| Direction {
            framer: if port.is_some() { Framer::http(from) } else { Framer::lines() },
            began: None,
            announced: false,
        };
        self.decoders.push(Decoder {
            directions: [Side::Client, Side::Server].map(direction),
            writing: None,
            unanswered: Default::default(),
            streaming: false,
            unrecognised: 0,
        });
        self.log.links.len() - 1
    }

    /// Ends the run if `dialler` redials without a pause, which would go on for hours of real time.
    fn count_refusal(&mut self, dialler: Node) {
        const MOST: usize = 1000;
        const WITHIN: Duration = Duration::from_secs(60);
        let times = self.refusals.entry(dialler).or_default();
        times.push_back(Instant::now());
        if times.len() > MOST && times.pop_front().is_some_and(|first| first.elapsed() < WITHIN) {
            self.end_flood(
                dialler,
                format!("dialled {MOST} times within a minute, and was refused each time"),
            );
        }
    }

    fn settle(&mut self, channel: Channel, opened: bool) {
        let stamp = self.stamp();
        if let Some(&link) = self.channels.get(&channel.id) {
            self.log.links[link].settled.get_or_insert(stamp);
            self.log.links[link].opened |= opened;
        }
    }

    /// The flow that `from` writes on `channel`. A pipe has only one.
    fn flow(&mut self, channel: Channel, from: Side) -> Option<&mut Flow> {
        let reads_only = matches!(
            (channel.kind, from),
            (ChannelKind::Stdin, Side::Server) | (ChannelKind::Stdout, Side::Client)
        );
        let link = *self.channels.get(&channel.id).filter(|_| !reads_only)?;
        Some(&mut self.log.links[link].flows[from as usize])
    }

    fn delivered(&mut self, channel: Channel, from: Side, offset: u64) {
        let stamp = self.stamp();
        if let Some(flow) = self.flow(channel, from) {
            flow.delivered.advance(offset, stamp, flow.logged);
        }
        for watcher in &mut self.watchers {
            watcher.delivered(channel, channel.node(from), offset);
        }
    }

    fn closed(&mut self, channel: Channel, by: Side, injected: bool, reset: bool) {
        if self.flow(channel, by).is_none_or(|flow| flow.closed.is_some()) {
            return;
        }
        let link = self.channels[&channel.id];
        if !injected && !reset {
            self.finish(link, by);
        }
        let stamp = self.stamp();
        self.log.links[link].flows[by as usize].closed = Some(Close { stamp, injected });
    }

    fn ended(&mut self, channel: Channel, from: Side, reset: bool) {
        let stamp = self.stamp();
        let Some(flow) = self.flow(channel, from) else { return };
        flow.ended.get_or_insert(stamp);
        // The close counts as one more byte, with which a body of no stated length ends.
        if !reset && flow.delivered.offset == flow.written {
            flow.delivered.advance(flow.written + 1, stamp, flow.logged);
            flow.read.advance(flow.written + 1, stamp, flow.logged);
        }
    }

    fn injected(
        &mut self,
        fault: Fault,
        (from, to): (Node, Node),
        channel: Option<Channel>,
        duration: Option<Duration>,
    ) {
        let duration = match fault {
            Fault::Reset | Fault::Close => {
                for (channel, by) in
                    channel.iter().flat_map(|&c| [(c, Side::Server), (c, Side::Client)])
                {
                    self.closed(channel, by, true, true);
                }
                return self.obstruct(from, to, Duration::ZERO, true);
            }
            // A crash is logged as an exit, and the core knows every stall.
            Fault::Crash | Fault::Kill | Fault::Stall => return,
            Fault::SlowDns => {
                self.resolving(from, duration.unwrap_or_default());
                duration
            }
            _ => duration,
        };
        if duration.is_none() {
            self.unrepaired.push((self.log.obstacles.len(), channel.map(|channel| channel.id)));
        }
        let destroys = matches!(fault, Fault::Outage | Fault::Partition | Fault::BlackHole);
        self.obstruct(from, to, duration.unwrap_or(Duration::MAX), destroys);
    }

    /// Notes that the current node, which is part of the test, drops a session on purpose.
    pub(crate) fn lose_session(&mut self) {
        self.obstruct(Node::current(), Node::current(), Duration::MAX, true);
    }

    fn obstruct(&mut self, from: Node, to: Node, duration: Duration, destroys: bool) {
        let now = Instant::now().since_start();
        let span = now..now.saturating_add(duration);
        self.log.obstacles.push(Obstacle { from, to, span, destroys });
    }

    fn repaired(&mut self, nodes: (Node, Node), channel: Option<Channel>) {
        let channel = channel.map(|channel| channel.id);
        self.unrepaired.retain(|&(index, on)| {
            let obstacle = &mut self.log.obstacles[index];
            let repaired = (obstacle.from, obstacle.to) == nodes && on == channel;
            if repaired {
                obstacle.span.end = Instant::now().since_start();
            }
            !repaired
        });
    }

    /// A process's exit also crashes its node, and the two notices come in either order.
    fn exit(&mut self, node: Node) -> &mut Exit {
        let stamp = self.stamp();
        let parent = self.processes.get(&node.index()).and_then(|process| process.parent);
        let exits = &mut self.log.exits;
        let known = exits.iter().rev().take_while(|exit| exit.stamp.at == stamp.at);
        let back = known.into_iter().position(|exit| exit.node == node).unwrap_or_else(|| {
            exits.push(Exit { node, parent, stamp, cause: ExitCause::Injected, status: None });
            0
        });
        let index = exits.len() - 1 - back;
        &mut exits[index]
    }

    pub(super) fn crashed(&mut self, node: Node) {
        self.exit(node);
    }

    /// Drops the crashes so far from the log, for a harness that made them to reset its nodes.
    pub(crate) fn forget_crashes(&mut self) {
        self.log.exits.retain(|exit| exit.cause != ExitCause::Injected);
    }

    fn exited(&mut self, child: Node, status: ExitStatus, injected: bool) {
        let signalled = self.processes.get(&child.index()).is_some_and(|child| child.signalled);
        let exit = self.exit(child);
        exit.status = Some(status);
        exit.cause = match (injected, signalled, status.success()) {
            (true, ..) => ExitCause::Injected,
            (_, true, _) => ExitCause::Signalled,
            (_, _, true) => ExitCause::Finished,
            _ => ExitCause::Failed,
        };
    }
}
