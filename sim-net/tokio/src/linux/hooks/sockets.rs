//! Sockets and name look-ups.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::net::IpAddr;

use libc::{addrinfo, msghdr, sockaddr, socklen_t};

use super::{address, finish, hosted, on_descriptor, refuse, slice, status};
use crate::platform::kernel::descriptor::is_simulated;
use crate::platform::kernel::{self, socket};
use crate::platform::role::{Role, outside};

hooks!(
    fn socket(domain: c_int, kind: c_int, _protocol: c_int) -> c_int {
        hosted()?;
        finish(kernel::call("socket", async { socket::create(domain, kind) }))
    }

    fn bind(number: c_int, local: *const sockaddr, _length: socklen_t) -> c_int {
        status(on_descriptor("bind", number, async |socket| {
            // SAFETY: the caller gives an address.
            socket.bind(unsafe { address::read(local) }?)
        })?)
    }

    fn listen(number: c_int, _backlog: c_int) -> c_int {
        status(on_descriptor("listen", number, async |socket| socket.listen())?)
    }

    fn accept4(number: c_int, peer: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> c_int {
        let accepted = on_descriptor("accept", number, async |socket| socket.accept(flags).await)?;
        finish(accepted.map(|(connection, from)| {
            // SAFETY: the caller gives room for an address, or null.
            unsafe { address::write(from, peer, length) };
            connection
        }))
    }

    fn connect(number: c_int, peer: *const sockaddr, _length: socklen_t) -> c_int {
        status(on_descriptor("connect", number, async |socket| {
            // SAFETY: the caller gives an address.
            socket.connect(unsafe { address::read(peer) }?).await
        })?)
    }

    fn shutdown(number: c_int, how: c_int) -> c_int {
        status(on_descriptor("shutdown", number, async |socket| socket.shutdown(how))?)
    }

    fn getsockname(number: c_int, local: *mut sockaddr, length: *mut socklen_t) -> c_int {
        let found = on_descriptor("getsockname", number, async |socket| socket.local_address())?;
        // SAFETY: the caller gives room for an address.
        status(found.map(|found| unsafe { address::write(found, local, length) }))
    }

    fn getpeername(number: c_int, peer: *mut sockaddr, length: *mut socklen_t) -> c_int {
        let found = on_descriptor("getpeername", number, async |socket| socket.peer_address())?;
        // SAFETY: the caller gives room for an address.
        status(found.map(|found| unsafe { address::write(found, peer, length) }))
    }

    fn setsockopt(
        number: c_int,
        level: c_int,
        name: c_int,
        value: *const c_void,
        length: socklen_t,
    ) -> c_int {
        status(on_descriptor("setsockopt", number, async |socket| {
            // SAFETY: the caller gives `length` bytes.
            socket.set_option(level, name, unsafe { slice(value.cast(), length as usize) });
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
        status(on_descriptor("getsockopt", number, async |socket| {
            // SAFETY: the caller gives room for `*length` bytes, and `option` returns as many.
            unsafe {
                let bytes = socket.option(level, name, *length as usize);
                value.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len());
            }
            Ok(())
        })?)
    }

    fn accept(number: c_int, _peer: *mut sockaddr, _length: *mut socklen_t) -> c_int {
        unknown_call("accept", number)
    }

    fn recvfrom(
        number: c_int,
        _buffer: *mut c_void,
        _length: usize,
        _flags: c_int,
        _peer: *mut sockaddr,
        _peer_length: *mut socklen_t,
    ) -> isize {
        unknown_call("recvfrom", number)
    }

    fn sendto(
        number: c_int,
        _bytes: *const c_void,
        _length: usize,
        _flags: c_int,
        _peer: *const sockaddr,
        _peer_length: socklen_t,
    ) -> isize {
        unknown_call("sendto", number)
    }

    fn recvmsg(number: c_int, _message: *mut msghdr, _flags: c_int) -> isize {
        unknown_call("recvmsg", number)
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
        let found = kernel::call("getaddrinfo", socket::resolve(&name, may_wait));
        // SAFETY: the caller gives a service or null, and a place for the list.
        Some(unsafe { list_addresses(&found.unwrap_or_default(), service, hints, list) })
    }
);

fn unknown_call<T: From<i8> + Send>(name: &str, number: c_int) -> Option<T> {
    is_simulated(number).then_some(())?;
    refuse(&format!("`{name}` is not simulated: use the TCP sockets of tokio or std"))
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
