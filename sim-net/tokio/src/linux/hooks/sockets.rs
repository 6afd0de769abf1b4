//! Sockets and name look-ups.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::net::IpAddr;

use libc::{addrinfo, iovec, msghdr, sockaddr, socklen_t};
use sim_posix::{Address, File};

use super::descriptors::{receive, transmit};
use super::{finish, hosted, on_descriptor, refuse, slice, status};
use crate::platform::kernel::descriptor::{self, is_simulated};
use crate::platform::kernel::{self, socket};
use crate::platform::role::{Role, outside};

hooks!(
    fn socket(domain: c_int, kind: c_int, _protocol: c_int) -> c_int {
        hosted()?;
        finish(kernel::try_call("socket", async || socket::create(domain, kind)))
    }

    fn socketpair(domain: c_int, kind: c_int, _protocol: c_int, ends: *mut [c_int; 2]) -> c_int {
        hosted().filter(|()| domain == libc::AF_UNIX)?;
        let open = async || Ok(File::socket_pair(kind)?.map(descriptor::insert));
        // SAFETY: the caller gives room for two descriptors.
        status(kernel::try_call("socketpair", open).map(|pair| unsafe { ends.write(pair) }))
    }

    fn bind(number: c_int, local: *const sockaddr, length: socklen_t) -> c_int {
        // SAFETY: the caller gives `length` bytes.
        let local = unsafe { slice(local.cast(), length as usize) };
        status(on_descriptor("bind", number, async |file| file.bind(Address::from_bytes(local)?))?)
    }

    fn listen(number: c_int, _backlog: c_int) -> c_int {
        status(on_descriptor("listen", number, async |file| file.listen())?)
    }

    fn accept(number: c_int, peer: *mut sockaddr, length: *mut socklen_t) -> c_int {
        // SAFETY: the caller gives room for an address, or null.
        is_simulated(number).then(|| unsafe { accept4(number, peer, length, 0) })
    }

    fn accept4(number: c_int, peer: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> c_int {
        let accepted = on_descriptor("accept", number, async |it| socket::accept(it, flags).await)?;
        finish(accepted.map(|(connection, from)| {
            // SAFETY: the caller gives room for an address, or null.
            unsafe { store(&from.to_bytes(), peer.cast(), length) };
            connection
        }))
    }

    fn connect(number: c_int, peer: *const sockaddr, length: socklen_t) -> c_int {
        // SAFETY: the caller gives `length` bytes.
        let peer = unsafe { slice(peer.cast(), length as usize) };
        status(on_descriptor("connect", number, async |file| {
            socket::connect(file, Address::from_bytes(peer)?).await
        })?)
    }

    fn shutdown(number: c_int, how: c_int) -> c_int {
        status(on_descriptor("shutdown", number, async |file| file.shutdown(how))?)
    }

    fn getsockname(number: c_int, local: *mut sockaddr, length: *mut socklen_t) -> c_int {
        let found = on_descriptor("getsockname", number, async |file| file.local_address())?;
        // SAFETY: the caller gives room for an address.
        status(found.map(|found| unsafe { store(&found.to_bytes(), local.cast(), length) }))
    }

    fn getpeername(number: c_int, peer: *mut sockaddr, length: *mut socklen_t) -> c_int {
        let found = on_descriptor("getpeername", number, async |file| file.peer_address())?;
        // SAFETY: the caller gives room for an address.
        status(found.map(|found| unsafe { store(&found.to_bytes(), peer.cast(), length) }))
    }

    fn setsockopt(
        number: c_int,
        level: c_int,
        name: c_int,
        value: *const c_void,
        length: socklen_t,
    ) -> c_int {
        is_simulated(number).then_some(())?;
        // SAFETY: the caller gives `length` bytes.
        let value = unsafe { slice(value.cast(), length as usize) };
        status(on_descriptor("setsockopt", number, async |file| {
            file.set_option(level, name, value);
            Ok(())
        })?)
    }

    fn getsockopt(
        number: c_int,
        level: c_int,
        name: c_int,
        value: *mut c_void,
        length: *mut socklen_t,
    ) -> c_int {
        let found = on_descriptor("getsockopt", number, async |file| Ok(file.option(level, name)))?;
        // SAFETY: the caller gives room for `*length` bytes.
        status(found.map(|bytes| unsafe {
            store(&bytes[..bytes.len().min(*length as usize)], value.cast(), length);
        }))
    }

    fn recvfrom(
        number: c_int,
        buffer: *mut c_void,
        length: usize,
        flags: c_int,
        peer: *mut sockaddr,
        peer_length: *mut socklen_t,
    ) -> isize {
        is_simulated(number).then_some(())?;
        // SAFETY: the caller gives room for `length` bytes, and for an address or null.
        unsafe {
            // On a connection, Linux gives no address.
            store(&[], peer.cast(), peer_length);
            receive(number, &[iovec { iov_base: buffer, iov_len: length }], flags)
        }
    }

    fn sendto(
        number: c_int,
        bytes: *const c_void,
        length: usize,
        flags: c_int,
        _peer: *const sockaddr,
        _peer_length: socklen_t,
    ) -> isize {
        is_simulated(number).then_some(())?;
        // SAFETY: the caller gives `length` bytes.
        transmit(number, unsafe { slice(bytes.cast(), length) }, flags)
    }

    fn recvmsg(number: c_int, _message: *mut msghdr, _flags: c_int) -> isize {
        is_simulated(number).then_some(())?;
        refuse("`recvmsg` is not simulated: use the TCP sockets of tokio or std")
    }

    fn getaddrinfo(
        name: *const c_char,
        service: *const c_char,
        hints: *const addrinfo,
        list: *mut *mut addrinfo,
    ) -> c_int {
        hosted().filter(|()| !name.is_null())?;
        // SAFETY: the caller gives a string, and hints or null.
        let (name, hints) = unsafe { (CStr::from_ptr(name).to_string_lossy(), hints.as_ref()) };
        let may_wait = matches!(Role::current(), Role::Hosted(_));
        let found = kernel::call("getaddrinfo", async || socket::resolve(&name, may_wait).await);
        // SAFETY: the caller gives a service or null, and a place for the list.
        Some(unsafe { list_addresses(&found.unwrap_or_default(), service, hints, list) })
    }
);

/// Stores as much of `bytes` as fits, and then their whole length.
///
/// # Safety
///
/// `target` is null, or has room for `*length` bytes.
unsafe fn store(bytes: &[u8], target: *mut u8, length: *mut socklen_t) {
    if !target.is_null() {
        // SAFETY: as promised.
        unsafe {
            target.copy_from(bytes.as_ptr(), bytes.len().min(*length as usize));
            *length = bytes.len() as socklen_t;
        }
    }
}

/// Has the C library make each entry from a numeric address, which asks no name server and lets
/// its own `freeaddrinfo` free the list.
///
/// # Safety
///
/// `service` is a string or null, and `list` is writable.
unsafe fn list_addresses(
    addresses: &[IpAddr],
    service: *const c_char,
    hints: Option<&addrinfo>,
    mut list: *mut *mut addrinfo,
) -> c_int {
    // SAFETY: all zeros is the C way to give no hints.
    let mut hints = hints.copied().unwrap_or(unsafe { std::mem::zeroed() });
    (hints.ai_flags, hints.ai_socktype) = (libc::AI_NUMERICHOST, libc::SOCK_STREAM);
    let mut result = libc::EAI_NONAME;
    for address in addresses {
        let text = CString::new(address.to_string()).expect("an address has no zero byte");
        // SAFETY: as promised; on success the call stores one entry, whose link is the list's end.
        unsafe {
            if outside(|| libc::getaddrinfo(text.as_ptr(), service, &hints, list)) == 0 {
                (result, list) = (0, &raw mut (**list).ai_next);
            }
        }
    }
    result
}
