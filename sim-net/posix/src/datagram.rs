//! UDP, as far as a resolver needs it: whatever is sent to port 53 is answered by the simulated DNS.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::{Rc, Weak};

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, RCODE, ResourceRecord};

use crate::error::{fail, unsupported};
use crate::file::Object;
use crate::{Errno, File, Result, report_outside_host};

const DNS_PORT: u16 = 53;
const ONLY_DNS: &str = "UDP is not simulated, except for DNS queries: use TCP";

pub(crate) struct Datagram {
    pub(crate) local: SocketAddr,
    pub(crate) peer: Option<SocketAddr>,
    replies: VecDeque<Vec<u8>>,
}

impl Datagram {
    pub(crate) fn new(local: SocketAddr) -> Datagram {
        Datagram { local, peer: None, replies: VecDeque::new() }
    }

    pub(crate) fn bind(&mut self, address: SocketAddr) -> Result<()> {
        if address.port() != 0 {
            return unsupported(ONLY_DNS);
        }
        self.local = address;
        Ok(())
    }

    /// Resolvers also connect, and send nothing, to learn which source address a route has.
    pub(crate) fn connect(&mut self, peer: Option<SocketAddr>) -> Result<()> {
        self.peer = peer;
        self.local.set_ip(match peer.map(|peer| peer.ip().to_canonical()) {
            Some(IpAddr::V6(_)) => Ipv6Addr::LOCALHOST.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        });
        Ok(())
    }

    pub(crate) fn available(&self) -> usize {
        self.replies.front().map_or(0, Vec::len)
    }

    pub(crate) fn receive(&mut self, buffer: &mut [u8], peek: bool) -> Result<usize> {
        let reply = self.replies.front().ok_or(Errno(libc::EAGAIN))?;
        let count = reply.len().min(buffer.len());
        buffer[..count].copy_from_slice(&reply[..count]);
        if !peek {
            self.replies.pop_front();
        }
        Ok(count)
    }

    pub(crate) fn send(
        &mut self,
        file: &Rc<File>,
        bytes: &[u8],
        to: Option<SocketAddr>,
    ) -> Result<usize> {
        self.peer = to.or(self.peer);
        let Some(peer) = self.peer else { return fail(libc::EDESTADDRREQ) };
        if peer.port() != DNS_PORT {
            return unsupported(ONLY_DNS);
        }
        sim_core::spawn(reply_to(Rc::downgrade(file), bytes.to_vec())).named("DNS query");
        Ok(bytes.len())
    }
}

async fn reply_to(file: Weak<File>, query: Vec<u8>) {
    let (Some(reply), Some(file)) = (answer(&query).await, file.upgrade()) else { return };
    if let Object::Datagram(socket) = &mut *file.object.borrow_mut() {
        socket.replies.push_back(reply);
    }
    file.notify();
}

/// `None` for a malformed query, which a server ignores.
async fn answer(query: &[u8]) -> Option<Vec<u8>> {
    let mut reply = Packet::parse(query).ok()?.into_reply();
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    let question = reply.questions.first()?.clone();
    let name = question.qname.to_string();
    let addresses = sim_net::lookup_host(&name).await.unwrap_or_else(|error| {
        let is_unknown = error.kind() == std::io::ErrorKind::NotFound;
        // A reverse look-up names no host that the program wants to reach.
        if is_unknown && !name.ends_with(".arpa") {
            report_outside_host(&name);
        }
        *reply.rcode_mut() = if is_unknown { RCODE::NameError } else { RCODE::ServerFailure };
        Vec::new()
    });
    let records = addresses.into_iter().map(|address| {
        let data = match address {
            IpAddr::V4(v4) => RData::A(v4.into()),
            IpAddr::V6(v6) => RData::AAAA(v6.into()),
        };
        ResourceRecord::new(question.qname.clone(), CLASS::IN, 0, data)
    });
    reply.answers.extend(records.filter(|record| record.match_qtype(question.qtype)));
    reply.build_bytes_vec().ok()
}
