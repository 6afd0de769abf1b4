//! Turns a stuck run into a message.
//!
//! A loaded machine makes a run slow but not stuck. So the watchdog counts only processor time, and
//! time during which every thread of the run was blocked.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use sim_core::Finding;

const VARIABLE: &str = "SIM_WATCHDOG";
const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);
const CHECKS: u32 = 10;

static TURNS: AtomicU64 = AtomicU64::new(0);
/// The tokio node whose code is running.
static NODE: Mutex<Option<&'static str>> = Mutex::new(None);

pub(super) fn patience() -> io::Result<Duration> {
    let Some(text) = std::env::var_os(VARIABLE) else { return Ok(DEFAULT_PATIENCE) };
    let patience = humantime::parse_duration(&text.to_string_lossy()).ok();
    patience.filter(|patience| !patience.is_zero()).ok_or_else(|| {
        io::Error::other(format!("{VARIABLE} is {text:?}, but must be a duration such as 90s"))
    })
}

pub(crate) fn begin_turn(node: &'static str) {
    TURNS.fetch_add(1, Ordering::Relaxed);
    *NODE.lock().unwrap_or_else(PoisonError::into_inner) = Some(node);
}

pub(crate) fn end_turn() {
    *NODE.lock().unwrap_or_else(PoisonError::into_inner) = None;
}

/// Returns once the run is stuck, with the reason.
pub(super) fn watch(patience: Duration) -> Finding {
    let (mut turns, mut at_last_turn, mut used) = (0, Duration::ZERO, Duration::ZERO);
    let mut silent_checks = 0;
    let cause = loop {
        std::thread::sleep(patience / CHECKS);
        let before = std::mem::replace(&mut used, used_by_other_threads());
        // The margin allows for the two processor clocks being read at different instants.
        let is_silent = used.saturating_sub(before) < Duration::from_micros(50) && !is_runnable();
        silent_checks = if is_silent { silent_checks + 1 } else { 0 };
        if turns != TURNS.load(Ordering::Relaxed) {
            (turns, at_last_turn) = (TURNS.load(Ordering::Relaxed), used);
        } else if silent_checks >= CHECKS {
            break "is blocked in a real system call, such as a lock of a C library or a read of a \
                   real pipe: replace what it waits for with a node or a channel";
        } else if used.saturating_sub(at_last_turn) > patience {
            break "computes without ever waiting. Simulated time stands still meanwhile, so a loop \
                   that watches the clock or a flag must await or sleep";
        }
    };
    let node = *NODE.lock().unwrap_or_else(PoisonError::into_inner);
    let who = node.map_or_else(|| "a native task".to_owned(), |node| format!("node {node}"));
    let patience = humantime::format_duration(patience);
    let finding = Finding::unsupported(format!("watchdog: {who} {cause}"))
        .with_detail(format!("no progress in {patience} of real time; {VARIABLE} sets this limit"));
    node.into_iter().fold(finding, Finding::with_party)
}

fn used_by_other_threads() -> Duration {
    let [own, all] = [libc::CLOCK_THREAD_CPUTIME_ID, libc::CLOCK_PROCESS_CPUTIME_ID].map(|clock| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a place for the time.
        unsafe { libc::clock_gettime(clock, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    });
    all.saturating_sub(own)
}

/// Whether a thread other than the caller is waiting for a processor, or for the disk.
fn is_runnable() -> bool {
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let states =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok());
    let is_active = |stat: &String| stat.contains(") R ") || stat.contains(") D ");
    states.filter(is_active).count() > 1
}
