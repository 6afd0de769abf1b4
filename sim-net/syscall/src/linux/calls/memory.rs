//! Mapping memory. Private, anonymous mappings never stop for the supervisor.

use std::cmp::Ordering;
use std::os::fd::AsFd;

use libc::{EACCES, EINVAL, MAP_ANONYMOUS, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE};
use syscalls::Sysno;

use super::{Caller, done, has};
use crate::linux::files::{Content, Id, OpenFile};
use crate::linux::machine::SharedMapping;
use crate::linux::tracee::{HEAP, PAGE};
use crate::linux::{Outcome, fail};

/// Beyond this, `brk` fails and allocators turn to `mmap`.
const LARGEST_HEAP: u64 = 1 << 36;

impl Caller<'_> {
    pub(super) fn map(&mut self) -> Outcome {
        let [hint, length, protection, flags, descriptor, offset] = self.call.arguments;
        let is_shared = has(flags, MAP_SHARED);
        let (address, file) = if has(flags, MAP_ANONYMOUS) {
            // End start-up first, or every run restored from the snapshot would share this memory.
            self.machine.stage.need_run()?;
            let unique = Id(self.machine.clock.now).child(b"anonymous");
            (self.real().call(Sysno::mmap, &self.call.arguments)?, unique)
        } else {
            let open = self.open_file(descriptor, libc::ENODEV)?;
            let writes = is_shared && open.is_writable();
            if !open.is_readable() || (is_shared && has(protection, PROT_WRITE) && !writes) {
                return fail(EACCES);
            }
            if is_shared {
                self.share(&open)?;
            }
            let (bytes, real) = (open.bytes(&self.machine.layer.borrow())?, self.real());
            let access = if writes { libc::O_RDWR } else { libc::O_RDONLY };
            let map =
                |file| real.call(Sysno::mmap, &[hint, length, protection, flags, file, offset]);
            (real.with_file(bytes.as_fd(), access, map)?, open.id)
        };
        if let (true, Ok(start)) = (is_shared, u64::try_from(address)) {
            let mappings = &mut self.process().shared_mappings;
            mappings.retain(|old| old.addresses.start != start);
            mappings.push(SharedMapping { addresses: start..start + length, file, offset });
        }
        Ok(address)
    }

    /// Ensures that a shared mapping of `open` and the file's other users see the same bytes.
    fn share(&mut self, open: &OpenFile) -> Outcome<()> {
        let mut layer = self.machine.layer.borrow_mut();
        match &mut layer[open.id].content {
            Content::Real { is_mapped, .. } if !open.is_writable() => *is_mapped = true,
            _ => {
                self.machine.stage.need_run()?;
                let modified = layer[open.id].modified;
                layer.change_bytes(open.id, u64::MAX, modified)?;
            }
        }
        Ok(())
    }

    /// `brk`.
    pub(super) fn move_break(&mut self, wanted: u64) -> Outcome {
        let current = self.process().heap_end;
        if !(HEAP..HEAP + LARGEST_HEAP).contains(&wanted) {
            return Ok(current as i64);
        }
        let [old, new] = [current, wanted].map(|end| end.next_multiple_of(PAGE));
        let (access, flags) =
            (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE);
        let result = match new.cmp(&old) {
            Ordering::Greater => {
                self.real().call(Sysno::mmap, &[old, new - old, access as u64, flags as u64])?
            }
            Ordering::Less => self.real().call(Sysno::munmap, &[new, old - new])?,
            Ordering::Equal => 0,
        };
        self.process().heap_end = if result < 0 { current } else { wanted };
        Ok(self.process().heap_end as i64)
    }

    /// The kinds of `madvise` that the filter does not let through.
    pub(super) fn advise(&mut self, advice: i32) -> Outcome {
        match advice {
            // Ignored. Most are only hints, and `MADV_DONTFORK` would leave memory out of a
            // snapshot, which is a fork.
            libc::MADV_NORMAL..=libc::MADV_WILLNEED
            | libc::MADV_DONTFORK
            | libc::MADV_DOFORK
            | libc::MADV_HUGEPAGE
            | libc::MADV_COLD
            | libc::MADV_PAGEOUT => Ok(0),
            _ => self.refuse(format!("madvise {advice}"), EINVAL),
        }
    }

    /// `mincore`: whatever is mapped is resident.
    pub(super) fn residency(&mut self, start: u64, length: u64, vector: u64) -> Outcome {
        match self.real().call(Sysno::mincore, &[start, length, vector])? {
            0 => done(self.memory.write(vector, &vec![1; length.div_ceil(PAGE) as usize])),
            error => Ok(error),
        }
    }
}
