//! Socket options. Few have any effect, but all read back as they were set.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::time::Duration;

use libc::SOL_SOCKET;
use sim_net::BindOptions;

use crate::file::Object;
use crate::{File, FileKind};

/// What Linux reports for a buffer whose size was not set.
const DEFAULT_BUFFER_SIZE: c_int = 212_992;

#[derive(Clone, Default)]
pub(crate) struct Options(BTreeMap<(c_int, c_int), Vec<u8>>);

impl Options {
    pub(crate) fn for_binding(&self) -> BindOptions {
        let is_on = |option| self.0.get(&option).is_some_and(|it| it.iter().any(|byte| *byte != 0));
        let mut options = BindOptions::default();
        options.reuse_address = is_on((SOL_SOCKET, libc::SO_REUSEADDR));
        options.reuse_port = is_on((SOL_SOCKET, libc::SO_REUSEPORT));
        options.ipv6_only = is_on((libc::IPPROTO_IPV6, libc::IPV6_V6ONLY));
        options
    }

    /// Whether `SO_LINGER` is on with a time of zero.
    pub(crate) fn resets_on_close(&self) -> bool {
        let linger = self.0.get(&(SOL_SOCKET, libc::SO_LINGER)).map(|value| value.as_chunks().0);
        matches!(linger, Some([on, [0, 0, 0, 0]]) if *on != [0; 4])
    }
}

impl File {
    /// `setsockopt`.
    pub fn set_option(&self, level: c_int, name: c_int, value: &[u8]) {
        self.options.borrow_mut().0.insert((level, name), value.to_vec());
    }

    /// `getsockopt`. An option that was never set and has no other default is an `int` of zero.
    pub fn option(&self, level: c_int, name: c_int) -> Vec<u8> {
        let set = self.options.borrow().0.get(&(level, name)).cloned();
        let number = match (level, name, self.kind()) {
            (SOL_SOCKET, libc::SO_ERROR, _) => self.pending_error().map_or(0, |errno| errno.0),
            (SOL_SOCKET, libc::SO_TYPE, FileKind::Socket { kind, .. }) => kind,
            (SOL_SOCKET, libc::SO_DOMAIN, FileKind::Socket { domain, .. }) => domain,
            (SOL_SOCKET, libc::SO_ACCEPTCONN, _) => match &*self.object.borrow() {
                Object::Unix(socket) => socket.backlog.is_some().into(),
                object => matches!(object, Object::Listener(_)).into(),
            },
            (SOL_SOCKET, libc::SO_SNDBUF | libc::SO_RCVBUF, _) => DEFAULT_BUFFER_SIZE,
            (SOL_SOCKET, libc::SO_LINGER, _) => return set.unwrap_or(vec![0; 8]),
            (SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO, _) => {
                return set.unwrap_or(vec![0; 16]);
            }
            _ => 0,
        };
        set.unwrap_or(number.to_ne_bytes().to_vec())
    }

    /// How long a blocking call may wait, by the option `SO_RCVTIMEO` or `SO_SNDTIMEO`.
    pub fn timeout(&self, name: c_int) -> Option<Duration> {
        let options = self.options.borrow();
        let ([seconds, micros], _) = options.0.get(&(SOL_SOCKET, name))?.as_chunks() else {
            return None;
        };
        let timeout = Duration::from_secs(u64::from_ne_bytes(*seconds))
            .saturating_add(Duration::from_micros(u64::from_ne_bytes(*micros)));
        (!timeout.is_zero()).then_some(timeout)
    }
}
