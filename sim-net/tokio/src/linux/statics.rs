//! The executable's writable statics, as raw words.

use std::ffi::{c_int, c_void};
use std::ops::Range;

const WORD: usize = size_of::<usize>();

// A coverage build keeps its counters among the statics. The linker defines these symbols only in
// such a build, and stable Rust has no other way to refer to a symbol that may be missing.
std::arch::global_asm!(
    ".weak __start___llvm_prf_cnts, __stop___llvm_prf_cnts",
    ".hidden __start___llvm_prf_cnts, __stop___llvm_prf_cnts",
    ".pushsection .data.rel.ro.sim_tokio_counters, \"aw\"",
    ".balign 8",
    ".globl SIM_TOKIO_COVERAGE_COUNTERS",
    "SIM_TOKIO_COVERAGE_COUNTERS: .quad __start___llvm_prf_cnts, __stop___llvm_prf_cnts",
    ".popsection",
);

// SAFETY: the assembly above defines it as two words that never change.
unsafe extern "C" {
    safe static SIM_TOKIO_COVERAGE_COUNTERS: [usize; 2];
}

/// A word of the statics, by its address, and a value for it.
pub(super) type Word = (usize, usize);

/// A copy of all the statics.
pub(super) struct Snapshot(Vec<(usize, Vec<usize>)>);

impl Snapshot {
    pub(super) fn take() -> Snapshot {
        let mut snapshot = Snapshot::empty();
        snapshot.fill();
        snapshot
    }

    fn empty() -> Snapshot {
        let blank = |range: Range<usize>| (range.start, vec![0; range.len() / WORD]);
        Snapshot(ranges().into_iter().map(blank).collect())
    }

    fn fill(&mut self) {
        for (start, words) in &mut self.0 {
            // SAFETY: the range is mapped, and the C library copies padding like any other bytes.
            unsafe { libc::memcpy(words.as_mut_ptr().cast(), *start as _, words.len() * WORD) };
        }
    }

    pub(super) fn words(&self) -> impl Iterator<Item = Word> {
        self.0.iter().flat_map(|(start, words)| (*start..).step_by(WORD).zip(words.iter().copied()))
    }

    /// Gives every static the value that it had.
    ///
    /// # Safety
    ///
    /// Code that holds a reference into a static may find it changed, or no longer initialised. So
    /// the process must be one whose death or misbehaviour does no harm.
    pub(super) unsafe fn restore(&self) {
        for (start, words) in &self.0 {
            // SAFETY: the range is mapped and writable. The caller answers for what it holds.
            unsafe { libc::memcpy(*start as _, words.as_ptr().cast(), words.len() * WORD) };
        }
    }
}

/// The words that `action` changes, each with the value that it had before.
pub(super) fn changed_by(action: impl FnOnce()) -> Vec<Word> {
    // Both are allocated first, since an allocator may have statics of its own.
    let (mut before, mut after) = (Snapshot::empty(), Snapshot::empty());
    before.fill();
    action();
    after.fill();
    before.words().zip(after.words()).filter(|(old, new)| old != new).map(|(old, _)| old).collect()
}

/// Exchanges the value in `word` with the one at its address.
///
/// # Safety
///
/// The address is that of a writable word, and no other thread is using it. Whatever the word is
/// part of must be valid by the time that it is next used.
pub(super) unsafe fn exchange((address, value): &mut Word) {
    let place = *address as *mut usize;
    // SAFETY: as promised. The accesses are volatile because the compiler does not know that the
    // address is that of a static.
    unsafe { place.write_volatile(std::mem::replace(value, place.read_volatile())) };
}

/// Whether all of a `T` at `address` lies among the statics.
pub(super) fn hold<T>(address: *const T) -> bool {
    let (start, end) = (address.addr(), address.addr() + size_of::<T>());
    ranges().iter().any(|range| range.start <= start && end <= range.end)
}

/// The whole words that the executable may write, less the counters of a coverage build.
fn ranges() -> Vec<Range<usize>> {
    /// Notes the type, flags and addresses of each segment of the first object, the executable.
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the C library describes an object and its headers, and `list` is the one below.
        unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (*list.cast::<Vec<Segment>>()).extend(headers.iter().map(|header| {
                let start = ((*info).dlpi_addr + header.p_vaddr) as usize;
                (header.p_type, header.p_flags, start..start + header.p_memsz as usize)
            }));
        }
        1
    }
    type Segment = (u32, u32, Range<usize>);
    let mut segments = Vec::<Segment>::new();
    // SAFETY: `note` takes just this pointer.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut segments).cast()) };

    let is_writable = |it: &&Segment| it.0 == libc::PT_LOAD && it.1 & libc::PF_W != 0;
    let mut ranges: Vec<_> = segments.iter().filter(is_writable).map(|it| it.2.clone()).collect();
    let read_only = segments.iter().filter(|it| it.0 == libc::PT_GNU_RELRO).map(|it| it.2.clone());
    let [first_counter, end_of_counters] = SIM_TOKIO_COVERAGE_COUNTERS;
    for hole in read_only.chain(std::iter::once(first_counter..end_of_counters)) {
        let around =
            |it: &Range<usize>| [it.start..it.end.min(hole.start), it.start.max(hole.end)..it.end];
        ranges = ranges.iter().flat_map(around).filter(|range| !range.is_empty()).collect();
    }
    // A segment is mapped in whole pages, so a word that it has only part of is there too.
    ranges.iter().map(|it| it.start / WORD * WORD..it.end.next_multiple_of(WORD)).collect()
}
