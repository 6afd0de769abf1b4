//! Host names and addresses. A host's addresses are its node's index, in 10/8 and in fd00::/104.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::rc::Rc;

use sim_core::{Node, time};

use crate::fault::Fault;
use crate::network::Network;
use crate::seeded::Target;
use crate::tap::Event;

const FIRST_V4: u32 = Ipv4Addr::new(10, 0, 0, 1).to_bits();
const FIRST_V6: u128 = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1).to_bits();
/// The first addresses of public hosts. The ranges reserved for documentation would not do, because
/// programs treat those as private too.
const FIRST_PUBLIC_V4: u32 = Ipv4Addr::new(11, 0, 0, 1).to_bits();
const FIRST_PUBLIC_V6: u128 = Ipv6Addr::new(0x2d00, 0, 0, 0, 0, 0, 0, 1).to_bits();
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Puts `node` on the machine of `with`: they share addresses and ports, and reach each other by
/// `localhost`. Links, faults and taps stay per pair of nodes. Call it before `node` listens.
pub fn share_host(node: Node, with: Node) {
    let network = Network::current();
    let host = network.host(with);
    network.member(node).host = host;
}

/// Gives `node` public addresses, for programs that refuse to fetch from a private one. Call it
/// before `node` listens.
pub fn make_public(node: Node) {
    Network::current().member(node).is_public = true;
}

/// Makes a look-up of `node`'s name time out whenever `fails` returns true. `fails` is called on
/// the node that does the look-up.
pub fn fail_lookups_if(node: Node, fails: impl Fn() -> bool + 'static) {
    Network::current().member(node).lookup_fails = Some(Rc::new(fails));
}

/// Looks up a node's name, `localhost` or a literal address. A name gives its IPv4 address, then
/// its IPv6 address. Looking up a node takes time, and a seed may make it slow.
///
/// # Errors
///
/// `NotFound` if no node has that name, and `TimedOut` as [`fail_lookups_if`] says.
pub async fn lookup_host(name: &str) -> io::Result<Vec<IpAddr>> {
    if let Some(addresses) = without_lookup(name) {
        return Ok(addresses);
    }
    let (network, from) = (Network::current(), Node::current());
    network.taps.emit(|| Event::Resolving { node: from, name: name.into() });
    let mut delay = network.latency.get();
    if let Some(to) = find(name) {
        let fails = network.member(to).lookup_fails.clone();
        if fails.is_some_and(|fails| fails()) {
            time::sleep(delay).await;
            return Err(io::Error::new(ErrorKind::TimedOut, format!("cannot look up {name:?}")));
        }
        let route = network.route(from, to);
        let faults = network.faults_on(&route);
        let seeded = Target { faults: &faults, from, to, label: &"lookup" }.slow_dns();
        for slow in [route.slow_dns.get(), seeded].into_iter().flatten() {
            network.injected(Fault::SlowDns, from, to, Some(slow));
            delay += slow;
        }
    }
    time::sleep(delay).await;
    resolve(name)
}

/// Like [`lookup_host`], but at once and without faults.
pub fn resolve(name: &str) -> io::Result<Vec<IpAddr>> {
    if let Some(addresses) = without_lookup(name) {
        return Ok(addresses);
    }
    let node = find(name).ok_or_else(|| {
        io::Error::new(ErrorKind::NotFound, format!("no node in the simulation is named {name:?}"))
    })?;
    let network = Network::current();
    Ok(addresses(network.host(node)).to_vec())
}

fn without_lookup(name: &str) -> Option<Vec<IpAddr>> {
    if name.eq_ignore_ascii_case("localhost") {
        return Some(LOOPBACK.to_vec());
    }
    let bare = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(name);
    bare.parse().ok().map(|ip| vec![ip])
}

fn find(name: &str) -> Option<Node> {
    Node::find(name).or_else(|| Node::find(&name.trim_end_matches('.').to_ascii_lowercase()))
}

fn addresses(host: Node) -> [IpAddr; 2] {
    let (index, is_public) = (host.index() as u32, Network::current().member(host).is_public);
    let (v4, v6) =
        if is_public { (FIRST_PUBLIC_V4, FIRST_PUBLIC_V6) } else { (FIRST_V4, FIRST_V6) };
    [Ipv4Addr::from_bits(v4 + index).into(), Ipv6Addr::from_bits(v6 + u128::from(index)).into()]
}

/// Divides `"host:port"`.
pub(crate) fn split(address: &str) -> io::Result<(&str, u16)> {
    let parts = address.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?)));
    parts.ok_or_else(|| {
        io::Error::new(ErrorKind::InvalidInput, format!("{address:?} is not of the form host:port"))
    })
}

/// Where a connection to `ip` goes: the unspecified address means this host.
pub(crate) fn destination(ip: IpAddr) -> IpAddr {
    let ip = ip.to_canonical();
    if ip.is_unspecified() { LOOPBACK[usize::from(ip.is_ipv6())] } else { ip }
}

/// The address from which `host` reaches `peer`.
pub(crate) fn source(host: Node, peer: IpAddr) -> IpAddr {
    let own = if peer.is_loopback() { LOOPBACK } else { addresses(host) };
    own[usize::from(peer.is_ipv6())]
}

/// The current node, unless it has crashed earlier in this very poll.
pub(crate) fn running_node() -> io::Result<Node> {
    Some(Node::current()).filter(|node| node.is_up()).ok_or(ErrorKind::NetworkDown.into())
}

impl Network {
    /// The host that the current node reaches at `ip`.
    pub(crate) fn host_of(&self, ip: IpAddr) -> io::Result<Node> {
        // Each range has the index in its last three bytes.
        let index = match ip {
            _ if ip.is_loopback() => return Ok(self.host(Node::current())),
            IpAddr::V4(ip) => ip.to_bits(),
            IpAddr::V6(ip) => ip.to_bits() as u32,
        };
        let index = (index.wrapping_sub(1) & 0xff_ffff) as usize;
        let node = self.node_at(index).filter(|node| addresses(*node).contains(&ip));
        node.map(|node| self.host(node)).ok_or_else(|| {
            io::Error::new(ErrorKind::HostUnreachable, format!("{ip} is outside the simulation"))
        })
    }
}
