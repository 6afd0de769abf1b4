//! Threads of a tokio node. They are real, but run one at a time, in the turns of native tasks.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use futures::future::LocalBoxFuture;
use futures::task::AtomicWaker;
use sim_core::time::Instant;

use super::alarm::Alarm;
use super::baton::{Baton, Request};
use super::clock::{self, Wait};
use super::host::Host;
use super::unsupported_finding;
use crate::platform::isolation::abandon_run;
use crate::platform::role::Role;

/// How often the clock may jump within one blocking call before we take it to be endless.
const JUMP_LIMIT: u32 = 10_000;

pub(crate) type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

thread_local! {
    /// Hosted threads never really exit, so their ids are never reused.
    static BY_ID: RefCell<BTreeMap<libc::pthread_t, Rc<Thread>>> = RefCell::default();
}

/// What a new thread needs in order to start.
pub(crate) struct Start {
    baton: &'static Baton,
    routine: Routine,
    argument: *mut c_void,
}

impl Start {
    pub(crate) fn new(routine: Routine, argument: *mut c_void) -> Start {
        Start { baton: Box::leak(Box::default()), routine, argument }
    }

    pub(crate) fn baton(&self) -> &'static Baton {
        self.baton
    }

    /// The life of the new thread.
    pub(crate) fn run(&self) -> *mut c_void {
        /// Thread-local destructors run in reverse order, so this one runs last. It never returns:
        /// the C library's own clean-up would race with the simulation for the heap.
        struct ExitNotifier(&'static Baton, Cell<usize>);
        impl Drop for ExitNotifier {
            fn drop(&mut self) {
                self.0.request(Request::Exit(self.1.get()));
            }
        }
        thread_local!(static EXIT_NOTIFIER: OnceCell<ExitNotifier> = const { OnceCell::new() });

        self.baton.wait_for_start();
        Role::Hosted(self.baton).assume();
        EXIT_NOTIFIER.with(|notifier| {
            let notifier = notifier.get_or_init(|| ExitNotifier(self.baton, 0.into()));
            let result = (self.routine)(self.argument);
            notifier.1.set(result as usize);
            result
        })
    }
}

pub(crate) struct Thread {
    baton: &'static Baton,
    call: RefCell<Option<LocalBoxFuture<'static, ()>>>,
    /// What the thread returned, once it has exited.
    result: Cell<Option<usize>>,
    task: RefCell<Waker>,
    alarm: Alarm,
    joiner: AtomicWaker,
    stopped: Cell<bool>,
}

impl Thread {
    /// Runs the thread until it blocks or exits. Returns whether it ran, and what it now waits for.
    fn advance(&self, host: &Host) -> (bool, Wait) {
        let waker = self.task.borrow().clone();
        let mut ran = false;
        while self.result.get().is_none() {
            if let Some(mut call) = self.call.take()
                && call.as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
            {
                self.call.replace(Some(call));
                return (ran, Wait::take());
            }
            ran = true;
            // SAFETY: a call that was ready has just been dropped.
            match unsafe { self.baton.resume(clock::Reading::now()) } {
                Request::Call(call) => drop(self.call.replace(Some(call()))),
                Request::Exit(result) => {
                    self.result.set(Some(result));
                    self.joiner.wake();
                    host.threads.borrow_mut().retain(|thread| thread.result.get().is_none());
                }
            }
        }
        (ran, Wait::default())
    }

    /// Never resumes the thread again. The real thread stays blocked until the process exits.
    pub(super) fn stop(&self) {
        self.stopped.set(true);
        self.task.borrow().wake_by_ref();
    }

    async fn drive(self: Rc<Self>, host: Rc<Host>) {
        let waker = std::future::poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        self.task.replace(waker.clone());
        loop {
            host.caught_up().await;
            if self.stopped.get() {
                break;
            }
            let (_, wait) = host.turn(|| self.advance(&host));
            crate::platform::lanes::after_other_code(&host);
            if self.result.get().is_some() {
                break;
            }
            self.alarm.set(wait.deadline, &waker);
            futures::pending!();
        }
        self.alarm.clear();
    }
}

/// Registers a new thread that waits in [`Start::run`], and spawns the task that schedules it.
pub(crate) fn adopt(id: libc::pthread_t, baton: &'static Baton) {
    let host = Host::current();
    let thread = Rc::new(Thread {
        baton,
        call: None.into(),
        result: None.into(),
        task: Waker::noop().clone().into(),
        alarm: Alarm::default(),
        joiner: AtomicWaker::new(),
        stopped: false.into(),
    });
    BY_ID.with_borrow_mut(|threads| threads.insert(id, thread.clone()));
    host.threads.borrow_mut().push(thread.clone());
    drop(host.node.spawn(thread.drive(host.clone())).named("thread"));
}

/// Waits for a hosted thread to exit. Returns `None` for any other thread.
pub(crate) async fn join(id: libc::pthread_t) -> Option<usize> {
    let thread = BY_ID.with_borrow_mut(|threads| threads.remove(&id))?;
    clock::wait(None, false, |context| {
        thread.joiner.register(context.waker());
        thread.result.get().map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

/// Runs the program's threads, within the current turn, until all of them are blocked.
///
/// Returns the earliest instant at which time alone will unblock one.
pub(crate) fn settle(host: &Host) -> Option<Instant> {
    loop {
        let (mut any_ran, mut earliest) = (false, None);
        let threads = host.threads.borrow().clone();
        for thread in threads {
            let (ran, wait) = thread.advance(host);
            if ran {
                any_ran = true;
                thread.task.borrow().wake_by_ref();
            }
            // Timing out a wait for a peer that had no chance to answer would be a false alarm.
            earliest = earliest.into_iter().chain(wait.deadline.filter(|_| !wait.on_peer)).min();
        }
        if !any_ran {
            return earliest;
        }
    }
}

/// Makes a system call on the simulation thread, which cannot leave the turn that it is in. While
/// the call is blocked, only the same program's threads and its own clock can move.
pub(super) fn block_in_turn<T>(name: &str, mut call: Pin<&mut impl Future<Output = T>>) -> T {
    let mut poll = || call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    for _ in 0..JUMP_LIMIT {
        if let Poll::Ready(value) = poll() {
            return value;
        }
        let wait = Wait::take();
        let Some(host) = Host::try_current().filter(|_| !wait.on_peer) else { break };
        let earliest = settle(&host);
        if let Poll::Ready(value) = poll() {
            return value;
        }
        let Some(next) = earliest.into_iter().chain(wait.deadline).min() else { break };
        host.run_ahead_to(next);
    }
    abandon_run(unsupported_finding(format_args!(
        "a blocking call ({name}) inside an async task waits for another task or node, so it never \
         returns: use its async form, or move it to `spawn_blocking`"
    )))
}
