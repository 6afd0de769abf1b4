//! Stepping real tokio runtimes, one task at a time.
//!
//! A runtime polls its tasks in a fixed order. So a program gets several runtimes, its *lanes*, and
//! its spawns are distributed among them. Each lane is stepped by a native task, so the order of
//! the program's tasks follows the order of native tasks, which `sim-core` varies and shrinks.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use sim_core::time::Instant;
use sim_core::{AbortOnDrop, choice, ext, yield_now};
use tokio::runtime::{Builder, Runtime};

use super::kernel::alarm::Alarm;
use super::kernel::epoll::Poller;
use super::kernel::host::Host;

const LANES: usize = 4;
const MILLISECOND: Duration = Duration::from_millis(1);

/// Tasks in one lane keep their order, so which tasks share a lane must vary too.
static SKIP_LANE: choice::Kind = choice::Kind::timing("skip-lane");

/// The programs that are running.
#[derive(Default)]
struct Registry {
    hooked: Cell<bool>,
    all: RefCell<Vec<Rc<Lanes>>>,
}

impl Registry {
    fn get() -> Rc<Registry> {
        let registry = ext::local::<Registry>();
        if !registry.hooked.replace(true) {
            // Hosted threads wake native tasks, but only while the simulation thread waits.
            ext::allow_foreign_wakes();
            ext::on_idle(|| Registry::get().all.borrow().iter().for_each(|lanes| lanes.inspect()));
            ext::on_crash(|node| Registry::get().remove(|lanes| lanes.host.node == node));
            ext::at_end(|_| Registry::get().remove(|_| true));
        }
        registry
    }

    fn remove(&self, is_dead: impl Fn(&Lanes) -> bool) {
        let dead: Vec<_> = self.all.borrow_mut().extract_if(.., |lanes| is_dead(lanes)).collect();
        for lanes in dead {
            lanes.host.die();
            lanes.lanes.borrow().iter().for_each(|lane| lane.alarm.clear());
        }
    }
}

struct Lane {
    runtime: Runtime,
    epoll: Rc<Poller>,
    /// The origin of the runtime's timer wheel.
    started: Instant,
    task: RefCell<Waker>,
    alarm: Alarm,
    /// The runtime's own queue may hold a task.
    busy: Cell<bool>,
    /// Whether code has run that may have set a timer on this runtime. tokio signals a new timer
    /// only to a parked runtime, so the lane must be stepped to find out.
    stale: Cell<bool>,
}

impl Lane {
    fn new(host: &Host) -> Lane {
        // With this interval the runtime calls `epoll_wait` after every poll of a task.
        let runtime = Builder::new_current_thread().enable_all().event_interval(1).build();
        Lane {
            runtime: runtime.expect("the run's process has file descriptors to spare"),
            epoll: Poller::newest().expect("tokio's I/O driver is built on epoll"),
            started: host.now(),
            task: Waker::noop().clone().into(),
            alarm: Alarm::default(),
            busy: false.into(),
            stale: false.into(),
        }
    }

    fn has_work(&self) -> bool {
        self.busy.get()
            || self.runtime.metrics().global_queue_depth() > 0
            || self.epoll.has_changes()
            || self.alarm.deadline().is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Polls at most one task, with `target` as the current runtime, and turns the drivers once.
    fn step(&self, host: &Host, target: &Runtime) {
        let mut entered = None;
        self.runtime.block_on(poll_fn(|context| {
            if entered.take().is_some() {
                return Poll::Ready(());
            }
            entered = Some(target.enter());
            self.epoll.interrupt(context.waker().clone());
            Poll::Pending
        }));
        let idle_for = self.epoll.idle_for();
        self.busy.set(idle_for == Some(Duration::ZERO));
        self.stale.set(false);
        if !self.busy.get() {
            self.sleep_until(idle_for.map(|duration| host.now() + duration), host);
        }
    }

    fn sleep_until(&self, deadline: Option<Instant>, host: &Host) {
        // Timeouts are rounded up to a millisecond from now, so one timer gives many deadlines.
        if let (Some(old), Some(new)) = (self.alarm.deadline(), deadline)
            && host.now() < old
            && (old..old + MILLISECOND).contains(&new)
        {
            return;
        }
        self.alarm.set(deadline, &self.task.borrow());
        if let Some(deadline) = deadline {
            let site = || format!("a tokio timer on {}", host.node.name());
            ext::timer_set(deadline + slot_width(deadline - self.started), site);
        }
    }
}

/// How much later than the runtime's next wake its timer may be due.
///
/// tokio's wheel has 64 slots a level, and the runtime asks to be woken at the start of a slot.
fn slot_width(since_start: Duration) -> Duration {
    let level = (since_start.as_millis().trailing_zeros() / 6).min(5);
    MILLISECOND * (64_u32.pow(level) - 1)
}

/// The runtimes of one program.
pub(super) struct Lanes {
    host: Rc<Host>,
    lanes: RefCell<Vec<Lane>>,
    /// The lane that receives new tasks, timers and sockets.
    target: Cell<usize>,
    tasks: RefCell<Vec<AbortOnDrop<()>>>,
    /// Fires when the simulation's clock catches up with the program's, so that `inspect` is called
    /// then.
    next_inspection: Alarm,
}

impl Lanes {
    pub(super) fn start(host: &Rc<Host>) -> Rc<Lanes> {
        let lanes = host.enter(|| (0..LANES).map(|_| Lane::new(host)).collect::<Vec<_>>()).into();
        let lanes = Rc::new(Lanes {
            host: host.clone(),
            lanes,
            target: 0.into(),
            tasks: RefCell::default(),
            next_inspection: Alarm::default(),
        });
        lanes.tasks.borrow_mut().extend((0..LANES).map(|index| {
            let task = sim_core::spawn(lanes.clone().drive(index));
            task.named(format!("tokio lane {}", index + 1)).unlisted().abort_on_drop()
        }));
        Registry::get().all.borrow_mut().push(lanes.clone());
        lanes
    }

    /// Polls the program's main future, which like any future under `block_on` is not a tokio task.
    pub(super) fn poll_main<T>(
        &self,
        mut main: Pin<&mut impl Future<Output = T>>,
        context: &mut Context<'_>,
    ) -> Poll<T> {
        let poll = self.turn(|target| {
            target.handle().block_on(poll_fn(|_| Poll::Ready(main.as_mut().poll(context))))
        });
        self.after_code();
        poll
    }

    /// Drops `main` and every tokio task, then lets the program's threads run as far as they can.
    ///
    /// A program that was killed, by a crash or by the end of the run, drops nothing: a destructor
    /// might wait for one of its threads, which are gone.
    pub(super) fn stop(&self, main: impl Sized) {
        self.tasks.take();
        if !self.host.is_alive() || std::thread::panicking() {
            return std::mem::forget((main, self.lanes.take()));
        }
        self.host.turn(|| {
            let lanes = self.lanes.take();
            let entered = lanes.first().map(|lane| lane.runtime.enter());
            drop((main, entered));
            for lane in lanes {
                lane.alarm.clear();
                lane.runtime.shutdown_background();
            }
            super::kernel::thread::settle(&self.host);
        });
        Registry::get().remove(|lanes| std::ptr::eq(lanes, self));
    }

    async fn drive(self: Rc<Self>, index: usize) {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        self.lanes.borrow()[index].task.replace(waker.clone());
        loop {
            self.host.caught_up().await;
            if self.lanes.borrow()[index].has_work() {
                self.turn(|target| self.lanes.borrow()[index].step(&self.host, target));
                if self.lanes.borrow()[index].busy.get() {
                    self.after_code();
                }
            }
            if self.lanes.borrow()[index].has_work() {
                yield_now().await;
            } else {
                self.lanes.borrow()[index].epoll.wake_at_change(&waker);
                futures::pending!();
            }
        }
    }

    /// Runs the program's code, and moves on to another target if that code spawned a task.
    fn turn<T>(&self, action: impl FnOnce(&Runtime) -> T) -> T {
        let target = &self.lanes.borrow()[self.target.get()].runtime;
        let before = target.metrics().num_alive_tasks();
        let value = self.host.turn(|| action(target));
        if target.metrics().num_alive_tasks() > before {
            let next = || format!("{}: next tokio task", self.host.node.name());
            let skipped = SKIP_LANE.number(1..=LANES as u64 - 1, next).unwrap_or(0);
            self.target.set((self.target.get() + 1 + skipped as usize) % LANES);
        }
        value
    }

    fn after_code(&self) {
        self.lanes.borrow().iter().for_each(|lane| lane.stale.set(true));
        self.wake_those_with_work();
    }

    fn wake_those_with_work(&self) {
        for lane in self.lanes.borrow().iter().filter(|lane| lane.has_work()) {
            lane.task.borrow().wake_by_ref();
        }
    }

    /// Polls for work that tokio does not signal: a task woken from outside, or a new timer.
    fn inspect(&self) {
        if self.host.is_ahead() {
            // A lane that was woken now could do nothing, and would keep the clock from moving.
            return self.next_inspection.set(Some(self.host.now()), Waker::noop());
        }
        for lane in self.lanes.borrow().iter().filter(|lane| lane.stale.get() && !lane.has_work()) {
            // With nothing to do, a step runs none of the program's code.
            self.host.enter(|| lane.step(&self.host, &lane.runtime));
        }
        self.wake_those_with_work();
    }
}

/// Notes that a thread or a signal handler of `host` has run, and may have used its runtimes.
pub(super) fn after_other_code(host: &Rc<Host>) {
    let registry = Registry::get();
    if let Some(lanes) = registry.all.borrow().iter().find(|lanes| Rc::ptr_eq(&lanes.host, host)) {
        lanes.after_code();
    }
}
