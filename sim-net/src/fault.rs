//! The kinds of fault, and which of them seeds may inject.

use std::fmt;
use std::rc::Rc;
use std::str::FromStr;
use std::time::Duration;

use sim_core::Node;

use crate::network::Network;

/// A kind of fault. It is written in kebab case: `long-delay`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// A name takes longer to resolve.
    SlowDns,
    /// A handshake takes longer.
    SlowConnect,
    /// One connection has a higher latency all its life.
    SlowConnection,
    /// A child process takes longer to start.
    SlowStart,
    /// A piece of a write arrives late, and so does all that follows it.
    Delay,
    /// A piece arrives in two parts.
    Split,
    /// A piece waits for the next write and arrives with it.
    Merge,
    /// A piece or a handshake is late by up to the longest delay.
    LongDelay,
    /// A connection is cut, and both ends see a reset.
    Reset,
    /// A connection is cut, and both ends see a clean end of stream.
    Close,
    /// A link's connections are cut, and it refuses or drops new ones for a while.
    Outage,
    /// The receiver takes nothing from a stream for a while.
    StopReading,
    /// A node runs nothing while time passes.
    Stall,
    /// A node crashes, and may restart.
    Crash,
    /// A child process is killed.
    Kill,
    /// Bytes wait until they are released. Scripted only.
    Hold,
    /// Nothing crosses a link until it is repaired. Scripted only.
    Partition,
    /// Connections go silent for good. Scripted only.
    BlackHole,
}

const NAMES: [(Fault, &str); 18] = [
    (Fault::SlowDns, "slow-dns"),
    (Fault::SlowConnect, "slow-connect"),
    (Fault::SlowConnection, "slow-connection"),
    (Fault::SlowStart, "slow-start"),
    (Fault::Delay, "delay"),
    (Fault::Split, "split"),
    (Fault::Merge, "merge"),
    (Fault::LongDelay, "long-delay"),
    (Fault::Reset, "reset"),
    (Fault::Close, "close"),
    (Fault::Outage, "outage"),
    (Fault::StopReading, "stop-reading"),
    (Fault::Stall, "stall"),
    (Fault::Crash, "crash"),
    (Fault::Kill, "kill"),
    (Fault::Hold, "hold"),
    (Fault::Partition, "partition"),
    (Fault::BlackHole, "black-hole"),
];

impl Fault {
    /// Every fault that a seed can inject.
    pub fn seeded() -> impl Iterator<Item = Self> {
        let is_scripted_only =
            |fault: &Self| matches!(fault, Self::Hold | Self::Partition | Self::BlackHole);
        NAMES.into_iter().map(|(fault, _)| fault).filter(move |fault| !is_scripted_only(fault))
    }

    /// Whether this fault only varies the timing, which a correct program must tolerate.
    pub fn is_timing(self) -> bool {
        matches!(
            self,
            Self::SlowDns
                | Self::SlowConnect
                | Self::SlowConnection
                | Self::SlowStart
                | Self::Delay
                | Self::Split
                | Self::Merge
        )
    }

    const fn bit(self) -> u32 {
        1 << self as u32
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name) = NAMES.iter().find(|(fault, _)| fault == self).ok_or(fmt::Error)?;
        formatter.pad(name)
    }
}

/// The error from parsing a name that is no [`Fault`]'s.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown fault {0:?}; the faults are {names}", names = NAMES.map(|(_, name)| name).join(", "))]
pub struct UnknownFault(String);

impl FromStr for Fault {
    type Err = UnknownFault;

    fn from_str(text: &str) -> Result<Self, UnknownFault> {
        let found = NAMES.iter().find(|(_, name)| *name == text);
        found.map(|(fault, _)| *fault).ok_or_else(|| UnknownFault(text.to_owned()))
    }
}

/// The faults that seeds may inject. See [`allow`] and [`Link::allow`](crate::Link::allow).
///
/// ```
/// use sim_net::{Fault, Faults};
///
/// let faults = Faults::timing().with(Fault::Reset);
/// assert!(faults.has(Fault::Delay) && faults.has(Fault::Reset));
/// assert!(!faults.has(Fault::Outage));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Faults {
    kinds: u32,
    pub(crate) longest: Duration,
    pub(crate) crashing: Vec<Node>,
    pub(crate) spared: Vec<Node>,
}

impl Faults {
    /// Nothing: every seed sees the calm network.
    pub fn none() -> Self {
        let longest = Duration::from_secs(600);
        Self { kinds: 0, longest, crashing: Vec::new(), spared: Vec::new() }
    }

    /// Delays of up to 20 ms, splits and merges. This is the default.
    pub fn timing() -> Self {
        Fault::seeded().filter(|fault| fault.is_timing()).fold(Self::none(), Self::with)
    }

    /// Every seeded fault. Crashes hit only the nodes named by [`crashing`](Self::crashing).
    pub fn all() -> Self {
        Fault::seeded().fold(Self::none(), Self::with)
    }

    /// Adds a kind of fault.
    #[must_use]
    pub fn with(mut self, fault: Fault) -> Self {
        self.kinds |= fault.bit();
        self
    }

    /// Removes a kind of fault.
    #[must_use]
    pub fn without(mut self, fault: Fault) -> Self {
        self.kinds &= !fault.bit();
        self
    }

    /// Bounds each delay, stall, outage and downtime. The default is ten minutes.
    #[must_use]
    pub fn longest_delay(mut self, longest: Duration) -> Self {
        self.longest = longest;
        self
    }

    /// Lets seeds crash this node, and restart it after a while.
    #[must_use]
    pub fn crashing(mut self, node: Node) -> Self {
        self.crashing.push(node);
        self.with(Fault::Crash)
    }

    /// Keeps seeds from stalling, crashing or killing this node.
    #[must_use]
    pub fn sparing(mut self, node: Node) -> Self {
        self.spared.push(node);
        self
    }

    /// Whether this kind of fault is on.
    pub fn has(&self, fault: Fault) -> bool {
        self.kinds & fault.bit() != 0
    }
}

impl Default for Faults {
    fn default() -> Self {
        Self::timing()
    }
}

/// Sets the faults that seeds may inject from now on, on every link without a setting of its own.
///
/// ```
/// use std::time::Duration;
/// use sim_net::{Fault, Faults};
///
/// # sim_core::block_on(async {
/// sim_net::allow(Faults::all().without(Fault::Kill).longest_delay(Duration::from_secs(5)));
/// # }).unwrap();
/// ```
pub fn allow(faults: Faults) {
    Network::current().faults.replace(Rc::new(faults));
}

/// Keeps seeds from injecting anything on the links of `node`, for a node that injects faults of
/// its own. Call it before the node has any traffic.
pub fn keep_calm(node: Node) {
    Network::current().calm.borrow_mut().push(node);
}
