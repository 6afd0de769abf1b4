//! Tracks the real files that programs have open, to delay operations on them and close them at a
//! crash.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::os::fd::AsRawFd;
use std::time::Duration;

use sim_core::choice::Kind;
use sim_core::time::Instant;

use super::host::Host;
use super::{clock, leftovers, locks};
use crate::platform::role::outside;

static SLOW_FILE: Kind = Kind::timing("slow-file");

const SHORTEST_DELAY: Duration = Duration::from_millis(1);
/// As long as the network's delays that count as timing.
const LONGEST_DELAY: Duration = Duration::from_millis(20);
/// A program's operations are delayed by this much at most in each `PERIOD`. Otherwise a thousand
/// small writes would add up to an outage.
const ALLOWANCE: Duration = Duration::from_millis(100);
const PERIOD: Duration = Duration::from_secs(1);
/// The device numbers of `/dev/random` and `/dev/urandom`.
const RANDOM_DEVICES: [u64; 2] = [libc::makedev(1, 8), libc::makedev(1, 9)];

/// A file's device and inode.
pub(super) type Identity = (u64, u64);

#[derive(Clone, Copy)]
pub(super) struct Open {
    /// The serial number of the owner's [`Disk`].
    pub(super) owner: u64,
    pub(super) identity: Identity,
    is_random: bool,
}

thread_local! {
    static OPEN: RefCell<BTreeMap<c_int, Open>> = RefCell::default();
    static DISKS: Cell<u64> = const { Cell::new(0) };
}

/// One program's use of the real file system.
pub(crate) struct Disk {
    serial: u64,
    /// When the current period ends, and what is left of its allowance.
    allowance: Cell<(Instant, Duration)>,
}

impl Disk {
    pub(super) fn new() -> Disk {
        DISKS.set(DISKS.get() + 1);
        Disk { serial: DISKS.get(), allowance: Cell::default() }
    }
}

fn status(descriptor: c_int) -> Option<libc::stat> {
    // SAFETY: all zeros is a valid status, and the call stores another.
    outside(|| unsafe {
        let mut status = std::mem::zeroed();
        (libc::fstat(descriptor, &mut status) == 0).then_some(status)
    })
}

/// Notes that the calling program has opened `descriptor`.
pub(crate) fn opened(descriptor: c_int) {
    let Some(status) = status(descriptor) else { return };
    let kind = status.st_mode & libc::S_IFMT;
    let is_random = kind == libc::S_IFCHR && RANDOM_DEVICES.contains(&status.st_rdev);
    let (owner, identity) = (Host::current().disk.serial, (status.st_dev, status.st_ino));
    if kind == libc::S_IFREG {
        leftovers::note(descriptor);
    }
    if is_random || matches!(kind, libc::S_IFREG | libc::S_IFDIR) {
        OPEN.with_borrow_mut(|open| open.insert(descriptor, Open { owner, identity, is_random }));
    }
}

/// The file that a program has opened as `descriptor`.
pub(super) fn get(descriptor: c_int) -> Option<Open> {
    let file = OPEN.with_borrow(|open| open.get(&descriptor).copied())?;
    // The C library closes some descriptors by itself, and their numbers are reused.
    status(descriptor).filter(|it| (it.st_dev, it.st_ino) == file.identity).map(|_| file)
}

/// Whether reading `descriptor` should give the run's entropy.
pub(crate) fn is_random(descriptor: c_int) -> bool {
    get(descriptor).is_some_and(|file| file.is_random)
}

/// Notes that `descriptor` is about to be closed.
pub(crate) fn closing(descriptor: c_int) {
    if let Some(file) = OPEN.with_borrow_mut(|open| open.remove(&descriptor)) {
        locks::release_records(file);
    }
    locks::wake_waiters();
}

/// Closes the files of a program that has died, and so frees its locks.
///
/// A static may still own such a descriptor, so its number is kept, and leads to `/dev/null`.
pub(super) fn close_all(host: &Host) {
    let is_own = |(_, file): &(&c_int, &Open)| file.owner == host.disk.serial && !file.is_random;
    let own = OPEN.with_borrow(|open| Vec::from_iter(open.iter().filter(is_own).map(|it| *it.0)));
    for descriptor in own {
        let is_still_open = get(descriptor).is_some();
        closing(descriptor);
        outside(|| {
            let null = std::fs::File::options().read(true).write(true).open("/dev/null");
            let Some(null) = null.ok().filter(|_| is_still_open) else { return };
            // SAFETY: the calls take no pointers, and `descriptor` stays open for its owner.
            unsafe {
                // Unlock explicitly: a memory mapping of the file would keep the lock after the
                // close.
                libc::flock(descriptor, libc::LOCK_UN);
                libc::dup3(null.as_raw_fd(), descriptor, libc::O_CLOEXEC);
            }
        });
    }
}

/// What to add to the device number of a file, as the calling program sees it.
///
/// A library such as SQLite keeps a process-wide table of locked files, keyed by device and inode.
/// Giving each start of a program its own device numbers keeps it from finding the entries of other
/// programs, or its own from before a restart.
pub(crate) fn device_offset() -> u64 {
    Host::current().disk.serial << 44
}

/// Lets the seed delay a file operation of the calling thread.
pub(crate) async fn delay(operation: &str) {
    let host = Host::current();
    let target = || format!("{}: {operation}", host.node.name());
    let Some(delay) = SLOW_FILE.duration(SHORTEST_DELAY..=LONGEST_DELAY, target) else { return };
    let (end, left) = match host.disk.allowance.get() {
        (end, left) if host.now() < end => (end, left),
        _ => (host.now() + PERIOD, ALLOWANCE),
    };
    host.disk.allowance.set((end, left.saturating_sub(delay)));
    clock::sleep(delay.min(left)).await;
}

/// [`delay`], if `descriptor` is a file that a program has opened.
pub(crate) async fn delay_on(descriptor: c_int, operation: &str) {
    if get(descriptor).is_some() {
        delay(operation).await;
    }
}
