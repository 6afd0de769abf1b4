//! Socket addresses in C's form.

use std::ffi::c_int;
use std::net::{Ipv4Addr, SocketAddr};

use libc::{sockaddr, sockaddr_in, sockaddr_in6, socklen_t};

use crate::platform::kernel::Answer;

/// # Safety
///
/// `address` points to a whole address of the family that it names.
pub(super) unsafe fn read(address: *const sockaddr) -> Answer<SocketAddr> {
    // SAFETY: as promised.
    unsafe {
        match c_int::from((*address).sa_family) {
            libc::AF_INET => {
                let v4 = address.cast::<sockaddr_in>().read_unaligned();
                let ip = Ipv4Addr::from(v4.sin_addr.s_addr.to_ne_bytes());
                Ok((ip, u16::from_be(v4.sin_port)).into())
            }
            libc::AF_INET6 => {
                let v6 = address.cast::<sockaddr_in6>().read_unaligned();
                Ok((v6.sin6_addr.s6_addr, u16::from_be(v6.sin6_port)).into())
            }
            _ => Err(libc::EAFNOSUPPORT),
        }
    }
}

/// # Safety
///
/// `target` is null, or has room for `*length` bytes.
pub(super) unsafe fn write(address: SocketAddr, target: *mut sockaddr, length: *mut socklen_t) {
    let (family, rest) = match address {
        SocketAddr::V4(v4) => (libc::AF_INET, [&v4.ip().octets()[..], &[0; 8]].concat()),
        SocketAddr::V6(v6) => (libc::AF_INET6, [&[0; 4], &v6.ip().octets()[..], &[0; 4]].concat()),
    };
    let family = (family as libc::sa_family_t).to_ne_bytes();
    let bytes = [&family[..], &address.port().to_be_bytes(), &rest].concat();
    if !target.is_null() {
        // SAFETY: as promised; an address that does not fit is cut short.
        unsafe {
            target.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len().min(*length as usize));
            *length = bytes.len() as socklen_t;
        }
    }
}
