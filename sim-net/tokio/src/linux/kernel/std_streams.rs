//! A private copy of std's stdin and stdout state for each simulated process.
//!
//! std keeps one lock and one buffer for each stream, and tokio's streams go through them. Shared,
//! a server that waits for input would hold the lock against every other server, and half a line
//! could leave through another node's pipe. So a process's own state is exchanged with std's for
//! the length of each of its turns.

use std::cell::{RefCell, UnsafeCell};
use std::io::{self, BufReader, BufWriter};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Mutex;

use sim_core::Finding;

use super::unsupported_finding;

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
    input: Private<Input>,
    output: Private<Output>,
}

/// Never dropped: a thread of a crashed process may be left holding a reference into the buffer.
struct Private<T> {
    ours: UnsafeCell<ManuallyDrop<T>>,
    theirs: *mut T,
}

impl<T> Private<T> {
    /// Returns `None` unless std's value keeps its buffer's `capacity` just where `ours` does.
    fn new(ours: T, theirs: *mut T, capacity: usize) -> Option<Private<T>> {
        let position = |value: *const T| {
            let wanted = capacity.to_ne_bytes();
            (0..size_of::<T>() / wanted.len()).position(|word| {
                // SAFETY: both values are statics or locals of about this size, and the C library
                // compares raw memory, padding included, without making a Rust value of it.
                unsafe {
                    let word = value.cast::<usize>().add(word);
                    libc::memcmp(word.cast(), wanted.as_ptr().cast(), wanted.len()) == 0
                }
            })
        };
        let matches = position(&ours).is_some_and(|word| Some(word) == position(theirs));
        matches.then(|| Private { ours: ManuallyDrop::new(ours).into(), theirs })
    }

    fn exchange(&self) {
        // SAFETY: `new` checked the layouts, and std's value is interior-mutable. No code runs in
        // the middle of using it except on threads that wait in a system call, and those go on only
        // in their own process's turn, with the bytes back as they left them.
        unsafe { std::ptr::swap(self.ours.get().cast::<MaybeUninit<T>>(), self.theirs.cast()) }
    }
}

impl StdStreams {
    pub(super) fn new() -> Result<StdStreams, Box<Finding>> {
        // SAFETY: each handle is one `&'static` reference; `transmute` would not compile otherwise.
        let (stdin, stdout) = unsafe {
            (
                std::mem::transmute::<io::Stdin, *mut Input>(io::stdin()),
                std::mem::transmute::<io::Stdout, *mut Output>(io::stdout()),
            )
        };
        let input = Mutex::new(BufReader::with_capacity(INPUT_CAPACITY, io::empty()));
        let writer = BufWriter::with_capacity(OUTPUT_CAPACITY, io::sink()).into();
        let input = Private::new(input, stdin, INPUT_CAPACITY);
        let output = Private::new(Output { lock: [0; 2], writer }, stdout, OUTPUT_CAPACITY);
        let message = "this version of std lays out its standard streams in a way that sim-tokio \
                       does not know: update sim-tokio";
        let (input, output) = input.zip(output).ok_or_else(|| unsupported_finding(message))?;
        Ok(StdStreams { input, output })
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
