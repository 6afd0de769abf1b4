use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Instant;

use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;

use crate::{Fallible, SECOND};

#[sim_tokio::test(seeds = 10)]
async fn a_sleeping_thread_lets_everything_else_run() -> Fallible {
    sim_tokio::spawn("node", async {
        let start = Instant::now();
        let sleepers = [(); 3].map(|()| spawn_blocking(|| thread::sleep(100 * SECOND)));
        tokio::time::sleep(SECOND).await;
        assert_eq!(start.elapsed().as_secs(), 1);
        futures::future::try_join_all(sleepers).await?;
        assert_eq!(start.elapsed().as_secs(), 100);
        Ok(())
    })
    .await?
}

#[sim_tokio::test(seeds = 10)]
async fn a_blocking_sleep_in_a_task_holds_up_its_node_alone() -> Fallible {
    let start = Instant::now();
    let sleeper = sim_tokio::spawn("sleeper", async move {
        thread::sleep(100 * SECOND);
        start.elapsed()
    });
    sim_tokio::spawn("other", async { tokio::time::sleep(SECOND).await }).await?;
    assert_eq!(start.elapsed().as_secs(), 1);
    assert_eq!(sleeper.await?.as_secs(), 100);
    assert_eq!(start.elapsed().as_secs(), 100);
    Ok(())
}

#[sim_tokio::test(seeds = 10)]
async fn a_timer_set_after_a_blocking_sleep_counts_from_its_end() -> Fallible {
    let start = Instant::now();
    sim_tokio::spawn("node", async {
        thread::sleep(100 * SECOND);
        tokio::time::sleep(SECOND).await;
    })
    .await?;
    assert_eq!(start.elapsed().as_secs(), 101);
    Ok(())
}

#[sim_tokio::test(seeds = 10)]
async fn timed_waits_use_virtual_time() -> Fallible {
    let wait = || {
        let start = Instant::now();
        let (_sender, receiver) = channel::<()>();
        assert_eq!(receiver.recv_timeout(100 * SECOND), Err(RecvTimeoutError::Timeout));
        let lock = Mutex::new(());
        let waited = Condvar::new().wait_timeout(lock.lock().unwrap(), 100 * SECOND).unwrap().1;
        assert!(waited.timed_out());
        thread::park_timeout(100 * SECOND);
        start.elapsed().as_secs()
    };
    let both =
        sim_tokio::spawn("node", async move { (wait(), spawn_blocking(wait).await.unwrap()) });
    assert_eq!(both.await?, (300, 300));
    Ok(())
}

#[sim_tokio::test(seeds = 10)]
async fn a_thread_that_waits_on_a_semaphore_lets_time_pass() -> Fallible {
    let wait = || {
        let start = Instant::now();
        let mut semaphore = std::mem::MaybeUninit::<libc::sem_t>::uninit();
        let address = semaphore.as_mut_ptr().expose_provenance();
        // SAFETY: the semaphore is initialized first, and outlives the thread that posts it.
        unsafe {
            libc::sem_init(address as *mut _, 0, 0);
            let poster = thread::spawn(move || {
                thread::sleep(100 * SECOND);
                libc::sem_post(address as *mut _)
            });
            assert_eq!(libc::sem_wait(address as *mut _), 0);
            assert_eq!(start.elapsed().as_secs(), 100);
            poster.join().unwrap()
        }
    };
    assert_eq!(sim_tokio::spawn("node", async move { spawn_blocking(wait).await }).await??, 0);
    Ok(())
}

#[sim_tokio::test(seeds = 20)]
async fn a_thread_can_wait_for_tasks_of_both_kinds() -> Fallible {
    let (numbers, mut incoming) = mpsc::channel(1);
    let (last, from_native) = channel();
    let (total, answer) = oneshot::channel();
    sim_tokio::spawn("node", async move {
        thread::spawn(move || {
            let sum: u32 = std::iter::from_fn(|| incoming.blocking_recv()).sum();
            total.send(sum + from_native.recv().unwrap())
        });
        for number in 1..=3 {
            tokio::time::sleep(SECOND).await;
            numbers.send(number).await.unwrap();
        }
        drop(numbers);
        std::future::pending::<()>().await
    });
    sim_core::time::sleep(60 * SECOND).await;
    last.send(4)?;
    assert_eq!(answer.await?, 10);
    Ok(())
}

#[sim_tokio::test(seeds = 10)]
async fn a_task_can_join_threads_that_share_a_lock() -> Fallible {
    sim_tokio::spawn("node", async {
        let (start, count) = (Instant::now(), Arc::new(Mutex::new(0)));
        let add = |count: Arc<Mutex<u32>>| {
            let mut count = count.lock().unwrap();
            thread::sleep(SECOND);
            thread::yield_now();
            *count += 1;
        };
        let threads =
            [(); 3].map(|()| count.clone()).map(|count| thread::spawn(move || add(count)));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!((*count.lock().unwrap(), start.elapsed().as_secs()), (3, 3));
        assert_eq!(thread::available_parallelism().unwrap().get(), 1);
    })
    .await?;
    Ok(())
}

#[sim_tokio::test(seeds = 10)]
async fn a_multi_thread_runtime_runs_on_a_thread() -> Fallible {
    #[tokio::main(worker_threads = 2)]
    async fn main() -> std::io::Result<u8> {
        let read = tokio::spawn(async {
            tokio::task::block_in_place(|| thread::sleep(SECOND));
            tokio::time::sleep(SECOND).await;
            let mut stream = tokio::net::TcpStream::connect("main:1").await?;
            tokio::io::AsyncReadExt::read_u8(&mut stream).await
        });
        read.await?
    }
    let listener = sim_net::TcpListener::bind("0.0.0.0:1")?;
    let program = sim_tokio::spawn("node", async { spawn_blocking(main).await });
    let (stream, _) = listener.accept().await;
    assert_eq!(sim_core::time::Instant::now().since_start().as_secs(), 2);
    stream.try_write(&[42])?;
    assert_eq!(program.await???, 42);
    Ok(())
}

#[sim_tokio::test(seeds = 10)]
async fn a_crash_stops_the_threads_of_its_node() {
    let ticks = Arc::new(Mutex::new(0));
    let counter = ticks.clone();
    let node = sim_tokio::start("node", move || {
        let counter = counter.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(2 * SECOND);
                *counter.lock().unwrap() += 1;
            }
        });
        std::future::pending::<()>()
    });
    sim_core::time::sleep(5 * SECOND).await;
    node.crash();
    sim_core::time::sleep(60 * SECOND).await;
    assert_eq!(*ticks.lock().unwrap(), 2);
}

#[sim_tokio::test(seeds = 3)]
async fn files_are_real() -> Fallible {
    let path = sim_net::process::scratch()?.join("file");
    let written = path.clone();
    sim_tokio::spawn("node", async { tokio::fs::write(written, "text").await }).await??;
    assert_eq!(std::fs::read_to_string(path)?, "text");
    Ok(())
}
