//! The statics behind `std::io::stdin` and `stdout`.
//!
//! std keeps one lock and one buffer for each stream, and tokio's streams go through them. Shared,
//! a server that waits for input would hold the lock against every other server, and half a line
//! could leave through another node's pipe.

use std::cell::{RefCell, UnsafeCell};
use std::io::{self, BufReader, BufWriter, Write};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Mutex;

use crate::platform::statics;

const INPUT_CAPACITY: usize = 8192;
const OUTPUT_CAPACITY: usize = 1024;

/// What `Stdin` points to. Like std's raw stream, `Empty` has no size.
type Input = Mutex<BufReader<io::Empty>>;

/// What `Stdout` points to: a re-entrant lock, all zeros when free, and then a `LineWriter`, which
/// is a `BufWriter` and nothing more.
#[repr(C)]
struct Output {
    lock: [u64; 2],
    writer: RefCell<BufWriter<io::Sink>>,
}

pub(super) struct StdStreams {
    input: Exchanged<Input>,
    output: Exchanged<Output>,
}

/// Never dropped: a thread of a crashed process may be left holding a reference into the buffer.
struct Exchanged<T> {
    ours: UnsafeCell<ManuallyDrop<T>>,
    theirs: *mut T,
}

impl<T> Exchanged<T> {
    fn new(ours: T, theirs: *mut T) -> Exchanged<T> {
        Exchanged { ours: ManuallyDrop::new(ours).into(), theirs }
    }

    /// Whether std's value keeps its buffer's `capacity` just where ours does. The buffer's type is
    /// the same in both and ends ours, so std's value then reaches at least as far as ours.
    fn lines_up(&self, capacity: usize) -> bool {
        let position = |value: *const T| {
            let wanted = capacity.to_ne_bytes();
            (0..size_of::<T>() / wanted.len()).position(|word| {
                // SAFETY: a whole `T` is mapped at both addresses, and the C library compares raw
                // memory, padding included, without making a Rust value of it.
                unsafe {
                    let word = value.cast::<usize>().add(word);
                    libc::memcmp(word.cast(), wanted.as_ptr().cast(), wanted.len()) == 0
                }
            })
        };
        statics::hold(self.theirs)
            && position(self.ours.get().cast()).is_some_and(|at| Some(at) == position(self.theirs))
    }

    fn exchange(&self) {
        // SAFETY: the layouts fit, and std's value is interior-mutable. No code runs in the middle
        // of using it except on threads that wait in a system call, and those go on only in their
        // own process's turn, with the bytes back as they left them.
        unsafe { std::ptr::swap(self.ours.get().cast::<MaybeUninit<T>>(), self.theirs.cast()) }
    }
}

/// Whether std lays out its streams as `Input` and `Output` say: locking them and writing through
/// std must show in our values, and must change no static outside them.
///
/// # Safety
///
/// As for [`Layout::find`](super::Layout::find).
pub(super) unsafe fn fit() -> bool {
    // SAFETY: the caller allows for damage.
    let streams = unsafe { StdStreams::new() };
    if !(streams.input.lines_up(INPUT_CAPACITY) && streams.output.lines_up(OUTPUT_CAPACITY)) {
        return false;
    }
    // A thread's first lock gives it an id, from a static counter.
    drop(io::stdout().lock());
    let elsewhere = statics::changed_by(|| {
        streams.exchange();
        let mut locks = ManuallyDrop::new((io::stdin().lock(), io::stdout().lock()));
        let _ = locks.1.write_all(b"unfinished");
        streams.exchange();
    });
    // SAFETY: they are ours again, and nothing else is using them.
    let (input, output) = unsafe { (&*streams.input.ours.get(), &*streams.output.ours.get()) };
    let are_locked = input.try_lock().is_err() && output.lock != [0; 2];
    elsewhere.is_empty() && are_locked && streams.unfinished_line() == b"unfinished"
}

impl StdStreams {
    /// # Safety
    ///
    /// The streams [`fit`].
    pub(super) unsafe fn new() -> StdStreams {
        // SAFETY: each handle is one `&'static` reference; `transmute` would not compile otherwise.
        let (stdin, stdout) = unsafe {
            (
                std::mem::transmute::<io::Stdin, *mut Input>(io::stdin()),
                std::mem::transmute::<io::Stdout, *mut Output>(io::stdout()),
            )
        };
        let input = Mutex::new(BufReader::with_capacity(INPUT_CAPACITY, io::empty()));
        let writer = BufWriter::with_capacity(OUTPUT_CAPACITY, io::sink()).into();
        let output = Output { lock: [0; 2], writer };
        StdStreams { input: Exchanged::new(input, stdin), output: Exchanged::new(output, stdout) }
    }

    /// Call this between the process's turns. It finds nothing while a thread is writing.
    pub(super) fn unfinished_line(&self) -> Vec<u8> {
        // SAFETY: between turns this is the process's own state, and nothing else is using it.
        let output = unsafe { &*self.output.ours.get() };
        output.writer.try_borrow().map(|writer| writer.buffer().to_vec()).unwrap_or_default()
    }

    pub(super) fn exchange(&self) {
        self.input.exchange();
        self.output.exchange();
    }
}
