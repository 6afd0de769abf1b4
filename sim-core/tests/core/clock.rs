//! Virtual time.

use std::future::{pending, ready};
use std::time::Duration;

use futures::poll;
use sim_core::time::{Instant, interval, parse_duration, sleep, timeout};
use sim_core::{block_on, spawn, yield_now};

use crate::kit::{Log, millis};

#[sim_core::test(seeds = 10)]
async fn timers_fire_in_order_of_deadline() {
    let log = Log::default();
    for wait in [30, 10, 20] {
        let log = log.clone();
        spawn(async move {
            sleep(millis(wait)).await;
            log.push(format!("{:?}", Instant::now()));
        });
    }
    sleep(millis(31)).await;
    assert_eq!(log.text(), "10ms 20ms 30ms");
}

#[sim_core::test(seeds = 2)]
async fn a_timeout_yields_to_a_future_that_is_ready_as_well() {
    assert_eq!(timeout(Duration::ZERO, ready(1)).await, Ok(1));
    assert!(timeout(millis(5), sleep(millis(5))).await.is_ok());
    let elapsed = timeout(millis(5), pending::<()>()).await.unwrap_err();
    assert_eq!(std::io::Error::from(elapsed).kind(), std::io::ErrorKind::TimedOut);
    assert_eq!(Instant::START.elapsed(), millis(10));
}

#[sim_core::test(seeds = 2)]
async fn an_interval_makes_up_for_missed_ticks() {
    let mut ticks = interval(millis(10));
    assert_eq!(ticks.tick().await, Instant::START);
    sleep(millis(25)).await;
    assert_eq!(ticks.tick().await.since_start(), millis(10));
    assert_eq!(ticks.tick().await.since_start(), millis(20));
    assert_eq!(ticks.tick().await, Instant::now());
}

#[sim_core::test(seeds = 2)]
async fn a_sleep_can_be_moved_while_it_is_awaited() {
    let mut nap = sleep(millis(50));
    assert!(poll!(&mut nap).is_pending());
    nap.reset(Instant::START + millis(5));
    assert_eq!(nap.deadline().since_start(), millis(5));
    spawn(nap).await.unwrap();
    assert_eq!(Instant::START.elapsed(), millis(5));
}

#[test]
fn cancelled_timers_never_move_the_clock() {
    let finding = block_on(async {
        for _ in 0..1000 {
            assert!(timeout(Duration::from_secs(60), yield_now()).await.is_ok());
        }
        sleep(Duration::MAX).await;
    })
    .unwrap_err();
    assert_eq!((&*finding.rule, finding.at), ("deadlock", Instant::START));
}

#[test]
fn instants_saturate() {
    let mut instant = Instant::START;
    instant -= millis(1);
    instant += millis(3);
    assert_eq!((instant - Instant::START, Instant::START - instant), (millis(3), Duration::ZERO));
    assert_eq!(instant + Duration::MAX + millis(1), Instant::START + Duration::MAX);
}

#[test]
fn durations_are_read_as_people_write_them() {
    for text in ["90s", "1.5m", "1m 30s", "1min30sec", " 90 Seconds ", "90000ms", "90000000µs"] {
        assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
    }
    for text in ["90", "-1s", "1,5s", "soon", ""] {
        assert!(parse_duration(text).unwrap_err().contains(&format!("{text:?}")));
    }
}
