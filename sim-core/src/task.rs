//! Spawning, joining and aborting tasks.

use std::borrow::Cow;
use std::future::Future;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use async_task::FallibleTask;
use pin_project_lite::pin_project;

use crate::schedule::TaskId;
use crate::trace::EventKind;
use crate::{Node, panic, wake, world};

/// Starts a task on the current node. The future need not be `Send`.
///
/// ```
/// let sum = sim_core::block_on(async { sim_core::spawn(async { 1 + 1 }).await });
/// assert_eq!(sum.unwrap(), Ok(2));
/// ```
#[track_caller]
pub fn spawn<F: Future + 'static>(future: F) -> JoinHandle<F::Output> {
    spawn_on(Node::current(), Location::caller(), future)
}

pub(crate) fn spawn_on<F: Future + 'static>(
    node: Node,
    site: &'static Location<'static>,
    future: F,
) -> JoinHandle<F::Output> {
    let id = world::with(|world| {
        let slot = world.tasks.insert(&mut world.nodes, node, world.task, site);
        world.record_on(node, |world| EventKind::Spawn {
            child: world.tasks[slot].path.clone(),
            site: format!("{}:{}", site.file(), site.line()),
        });
        TaskId { run: world.id, slot: slot as u32, serial: world.tasks[slot].serial }
    });
    let future = Tracked { future: Some(future), entry: Entry(id) };
    let (runnable, task) =
        async_task::Builder::new().metadata(id).spawn_local(|_| future, wake::schedule);
    world::with(|world| {
        world.tasks[id.slot()].waker = runnable.waker();
        wake::enqueue(world, runnable);
    });
    JoinHandle { task: Some(task.fallible()), id }
}

// `async-task` aborts the process if a future or an output panics while it drops them, so both are
// dropped here, where a panic becomes a finding.
pin_project! {
    struct Tracked<F> {
        #[pin]
        future: Option<F>,
        entry: Entry,
    }

    impl<F> PinnedDrop for Tracked<F> {
        fn drop(this: Pin<&mut Self>) {
            panic::catch(|| this.project().future.set(None));
        }
    }
}

struct Output<T>(Option<T>);

impl<T> Drop for Output<T> {
    fn drop(&mut self) {
        panic::catch(|| self.0 = None);
    }
}

impl<F: Future> Future for Tracked<F> {
    type Output = Output<F::Output>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let future = self.project().future.as_pin_mut().expect("the future is present until drop");
        future.poll(context).map(|output| Output(Some(output)))
    }
}

/// Takes a task out of the table when its future is dropped.
struct Entry(TaskId);

impl Drop for Entry {
    fn drop(&mut self) {
        let removed = world::try_with(|world| {
            world.record(|_| EventKind::Exit);
            world.tasks.remove(self.0.slot())
        });
        drop(removed);
    }
}

/// Awaits a task's result. Dropping it lets the task run on.
pub struct JoinHandle<T> {
    /// `None` only during `drop`.
    task: Option<FallibleTask<Output<T>, TaskId>>,
    id: TaskId,
}

/// Why a task gave no result. A panic is not among the reasons: it ends the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// [`JoinHandle::abort`] was called.
    #[error("the task was aborted")]
    Aborted,
    /// The task's node crashed.
    #[error("the task's node crashed")]
    Crashed,
}

impl<T> JoinHandle<T> {
    fn entry<R>(&self, action: impl FnOnce(&mut crate::table::Task) -> R) -> Option<R> {
        let TaskId { run, serial, .. } = self.id;
        world::try_with(|world| {
            let task = world.tasks.live(self.id.slot(), serial);
            task.filter(|_| world.id == run).map(action)
        })?
    }

    /// Drops the task's future at its next turn, instead of polling it.
    pub fn abort(&self) {
        let waker = self.entry(|task| {
            task.aborted = true;
            task.waker.clone()
        });
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// Whether the task has returned, been dropped after an abort, or crashed.
    pub fn is_finished(&self) -> bool {
        self.entry(|task| task.crashed).unwrap_or(true)
    }

    /// Gives the task a label, which hang reports and departures show.
    pub fn named(self, label: impl Into<Cow<'static, str>>) -> Self {
        let label = label.into();
        self.entry(|task| task.label = Some(label));
        self
    }

    /// Leaves the task out of hang reports. For the simulator's internal tasks, which always wait.
    #[doc(hidden)]
    pub fn unlisted(self) -> Self {
        self.entry(|task| task.unlisted = true);
        self
    }

    /// Ties the task's life to the returned handle.
    pub fn abort_on_drop(self) -> AbortOnDrop<T> {
        AbortOnDrop(self)
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let task = self.task.as_mut().expect("the task is present until drop");
        if let Poll::Ready(output) = Pin::new(task).poll(context) {
            return Poll::Ready(output.and_then(|mut it| it.0.take()).ok_or(JoinError::Aborted));
        }
        let mut joiner = Some(context.waker().clone());
        let crashed = self.entry(|task| {
            mem::swap(&mut task.joiner, &mut joiner);
            task.crashed
        });
        if crashed == Some(true) { Poll::Ready(Err(JoinError::Crashed)) } else { Poll::Pending }
    }
}

impl<T> Drop for JoinHandle<T> {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            task.detach();
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("JoinHandle").field(&self.id.serial).finish()
    }
}

/// A [`JoinHandle`] that aborts its task when dropped.
#[derive(Debug)]
#[must_use = "dropping this aborts the task"]
pub struct AbortOnDrop<T>(JoinHandle<T>);

impl<T> std::ops::Deref for AbortOnDrop<T> {
    type Target = JoinHandle<T>;

    fn deref(&self) -> &JoinHandle<T> {
        &self.0
    }
}

impl<T> Future for AbortOnDrop<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl<T> Drop for AbortOnDrop<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Lets other tasks run before this one goes on.
pub fn yield_now() -> impl Future<Output = ()> + Send {
    let mut yielded = false;
    std::future::poll_fn(move |context| {
        if mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}
