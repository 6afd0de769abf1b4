//! What other crates build on.

use std::cell::Cell;
use std::io;

use sim_core::ext::{self, Isolation, Pace, Worker};
use sim_core::time::{Instant, sleep};
use sim_core::trace::EventKind;
use sim_core::{Finding, Node, Sweep, Verdict, block_on};

use crate::kit::{Log, millis, only_failure};

#[sim_core::test(seeds = 4)]
async fn a_local_lasts_one_run_and_a_call_outlasts_a_stall() {
    let counter = ext::local::<Cell<u32>>;
    assert_eq!(counter().get(), 0);
    ext::call_at(Instant::START + millis(1), move || {
        counter().set(Instant::START.elapsed().subsec_millis())
    });
    ext::cancel(ext::call_at(Instant::START + millis(2), move || counter().set(9)));
    Node::current().stall(millis(5));
    sleep(millis(1)).await;
    assert_eq!((counter().get(), ext::try_now()), (1, Some(Instant::START + millis(5))));
}

#[test]
fn end_hooks_see_a_hang_and_may_rewrite_it() {
    let outcome = sim_core::run(5, || async {
        assert!(ext::is_running() && ext::is_recording() && ext::seed() == 5);
        ext::at_end(|findings| {
            assert_eq!(findings[0].details, ext::waiting_tasks());
            findings[0].rule = "hang".into();
        });
        std::future::pending::<()>().await;
    });
    assert_eq!(outcome.into_result().unwrap_err().rule, "hang");
    assert!(!ext::is_running() && !ext::is_recording());
}

#[test]
fn an_idle_hook_can_prevent_a_deadlock() {
    let woken = block_on(async {
        let (sender, receiver) = futures::channel::oneshot::channel();
        let sender = Cell::new(Some(sender));
        ext::on_idle(move || _ = sender.take().map(|sender| sender.send(Instant::now())));
        receiver.await
    });
    assert_eq!(woken.unwrap(), Ok(Instant::START));
}

#[test]
fn a_pace_decides_how_time_passes() {
    struct Ticks(Log);
    impl Pace for Ticks {
        fn wait(&mut self, now: Instant, next: Option<Instant>) -> Instant {
            self.0.push(format!("{now:?}/{:?}", next.unwrap()));
            now + millis(2)
        }
    }
    let log = Log::default();
    block_on(async {
        ext::set_pace(Ticks(log.clone()));
        sleep(millis(3)).await;
    })
    .unwrap();
    assert_eq!(log.text(), "0ns/3ms 2ms/3ms");
}

#[test]
fn observations_go_into_the_digest_and_their_text_does_not() {
    let run = |bytes: &'static [u8], text: &'static str| {
        sim_core::run(0, || async {
            ext::observe(&[1], bytes, || text.into());
            ext::timer_set(Instant::START + millis(1), || text.into());
        })
    };
    assert_eq!(run(b"a", "one").digest, run(b"a", "two").digest);
    assert_ne!(run(b"a", "one").digest, run(b"b", "one").digest);
    let is_io = |event: &&sim_core::trace::Event| matches!(event.kind, EventKind::Io { .. });
    assert_eq!(run(b"a", "one").trace.iter().filter(is_io).count(), 2);
}

/// Workers whose runs die or answer nonsense, or that cannot start at all.
struct Dying(bool);

impl Isolation for Dying {
    fn workers(
        &self,
        count: usize,
        serve: &(dyn Fn(&[u8]) -> Vec<u8> + Sync),
    ) -> io::Result<Vec<Box<dyn Worker>>> {
        assert!(serve(b"not a request").is_empty());
        let workers = (0..count).map(|_| Box::new(Dying(true)) as Box<dyn Worker>);
        if self.0 { Ok(workers.collect()) } else { Err(io::ErrorKind::OutOfMemory.into()) }
    }
}

impl Worker for Dying {
    fn call(&mut self, seed: u64, _: &[u8]) -> Result<Vec<u8>, Box<Finding>> {
        if seed < 9 { Err(Box::new(Finding::error("abort", "SIGABRT"))) } else { Ok(b"{".into()) }
    }
}

#[test]
fn a_run_that_dies_is_a_finding_and_the_sweep_goes_on() {
    let sweep = |seeds, starts| Sweep::new().seeds(seeds).isolation(Dying(starts)).run(|| async {});
    assert_eq!(only_failure(&sweep(0..9, true)).count, 9);
    assert_eq!(sweep(9..10, true).verdict(), Verdict::Unsupported);
    assert_eq!(sweep(0..9, false).verdict(), Verdict::Unsupported);
}
