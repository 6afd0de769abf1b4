//! Socket addresses, and their form in a program's memory.

use std::ffi::c_int;
use std::net::{IpAddr, SocketAddr};

use libc::{AF_INET, AF_INET6, AF_UNIX, EINVAL};

use crate::error::fail;
use crate::{Errno, Result};

/// The address of a socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `AF_INET` or `AF_INET6`.
    Ip(SocketAddr),
    /// `AF_UNIX`: a path, a zero byte and an abstract name, or nothing for an unnamed socket.
    Unix(Vec<u8>),
    /// `AF_UNSPEC`, with which `connect` makes a datagram socket forget its peer.
    Unspecified,
}

impl Address {
    /// Reads a `sockaddr`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Address> {
        fn field<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N]> {
            Ok(*bytes.get(at..).and_then(<[u8]>::first_chunk).ok_or(Errno(EINVAL))?)
        }
        let ip = match c_int::from(u16::from_ne_bytes(field(bytes, 0)?)) {
            AF_INET => IpAddr::from(field::<4>(bytes, 4)?),
            AF_INET6 => IpAddr::from(field::<16>(bytes, 8)?),
            AF_UNIX => {
                let name = &bytes[2..];
                let path_end = name.iter().position(|byte| *byte == 0).filter(|end| *end > 0);
                return Ok(Address::Unix(name[..path_end.unwrap_or(name.len())].to_vec()));
            }
            libc::AF_UNSPEC => return Ok(Address::Unspecified),
            _ => return fail(libc::EAFNOSUPPORT),
        };
        Ok(Address::Ip(SocketAddr::new(ip, u16::from_be_bytes(field(bytes, 2)?))))
    }

    /// The address as a `sockaddr`.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (family, rest) = match self {
            Address::Ip(SocketAddr::V4(v4)) => {
                (AF_INET, [&v4.port().to_be_bytes()[..], &v4.ip().octets(), &[0; 8]].concat())
            }
            Address::Ip(SocketAddr::V6(v6)) => {
                let port = v6.port().to_be_bytes();
                (AF_INET6, [&port[..], &[0; 4], &v6.ip().octets(), &[0; 4]].concat())
            }
            Address::Unix(path) if path.first().is_some_and(|first| *first != 0) => {
                (AF_UNIX, [path, &[0][..]].concat())
            }
            Address::Unix(name) => (AF_UNIX, name.clone()),
            Address::Unspecified => (libc::AF_UNSPEC, Vec::new()),
        };
        [&(family as libc::sa_family_t).to_ne_bytes()[..], &rest].concat()
    }
}

/// `address` as a socket of the family `domain` reports it: IPv6 sockets map IPv4 addresses.
pub(crate) fn in_domain(address: SocketAddr, domain: c_int) -> Address {
    Address::Ip(match address {
        SocketAddr::V4(v4) if domain == AF_INET6 => (v4.ip().to_ipv6_mapped(), v4.port()).into(),
        _ => address,
    })
}
