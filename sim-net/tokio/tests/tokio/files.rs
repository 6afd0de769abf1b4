//! Real files: their speed, and their locks and descriptors when a program dies.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::{Duration, Instant};

use sim_core::Verdict;
use sim_core::time::sleep;
use sim_net::process::{self, Command};
use sim_tokio::{Tokio, isolate};

use crate::{Fallible, SECOND};

#[test]
fn a_slow_file_loses_an_update_unless_a_lock_guards_it() {
    async fn add_twice(is_guarded: bool) {
        let (path, guard) =
            (process::scratch().unwrap().join("count"), tokio::sync::Mutex::new(()));
        fs::write(&path, "").unwrap();
        let add = async |delay| {
            tokio::time::sleep(Duration::from_millis(delay)).await;
            let _guard = if is_guarded { Some(guard.lock().await) } else { None };
            let count = tokio::fs::read_to_string(&path).await.unwrap();
            tokio::fs::write(&path, count + "|").await.unwrap();
        };
        tokio::join!(add(0), add(5));
        assert_eq!(fs::read_to_string(&path).unwrap(), "||");
    }
    isolate(|| {
        let [unguarded, guarded] = [false, true].map(|is_guarded| {
            let sweep = sim_tokio::sweep().seeds(0..30);
            sweep.run(|| async move { sim_tokio::spawn("app", add_twice(is_guarded)).await })
        });
        assert_eq!(guarded.verdict(), Verdict::Passed);
        let [departure] = &unguarded.failures[0].departures[..] else { panic!("{unguarded}") };
        assert!(departure.to_string().starts_with("slow-file"), "{unguarded}");
    });
}

#[sim_tokio::test(seeds = 20)]
async fn many_slow_operations_do_not_add_up_to_an_outage() -> Fallible {
    let (folder, start) = (process::scratch()?, Instant::now());
    let churn = move || {
        (0..40).try_for_each(|_| {
            fs::create_dir_all(&folder)?;
            fs::write(folder.join("new"), "text")?;
            fs::rename(folder.join("new"), folder.join("old"))?;
            let file = File::open(folder.join("old"))?;
            file.sync_all().and(file.sync_data()).and(fs::remove_file(folder.join("old")))
        })
    };
    sim_tokio::spawn("app", async { tokio::task::spawn_blocking(churn).await }).await???;
    assert!(start.elapsed() < SECOND / 4);
    Ok(())
}

/// Two programs take `lock` on one file. The second gets it when the first crashes, and no sooner.
async fn passes_on_at_a_crash(lock: fn(&File)) -> Fallible {
    let path = process::scratch()?.canonicalize()?.join("lock");
    let holder = Tokio::from_main(move || {
        let name = std::env::args().nth(1).unwrap();
        let file = File::options().append(true).create(true).open(name).unwrap();
        let _duplicate = file.try_clone();
        lock(&file);
        println!("locked");
        std::thread::sleep(1000 * SECOND);
    });
    let command = Command::new(holder).arg(path.to_string_lossy());
    let first = command.start().node();
    sleep(SECOND).await;
    let second = command.start().node();
    sleep(60 * SECOND).await;
    assert_eq!([first, second].map(process::output), ["locked\n", ""]);
    assert_ne!(descriptors_of(&path), 0);
    first.crash();
    sleep(SECOND).await;
    assert_eq!(process::output(second), "locked\n");
    second.crash();
    assert_eq!(descriptors_of(&path), 0);
    Ok(())
}

fn descriptors_of(path: &Path) -> usize {
    let all = fs::read_dir("/proc/self/fd").unwrap().flatten();
    all.filter(|entry| fs::read_link(entry.path()).is_ok_and(|target| target == path)).count()
}

#[sim_tokio::test(seeds = 5)]
async fn a_crash_frees_a_file_lock() -> Fallible {
    passes_on_at_a_crash(|file| file.lock().unwrap()).await
}

#[sim_tokio::test(seeds = 5)]
async fn a_crash_frees_a_record_lock() -> Fallible {
    passes_on_at_a_crash(|file| {
        // SAFETY: the call takes no pointers.
        assert_eq!(unsafe { libc::lockf(file.as_raw_fd(), libc::F_LOCK, 0) }, 0)
    })
    .await
}

#[sim_tokio::test(seeds = 1)]
async fn c_code_in_two_programs_never_takes_a_file_for_the_same_one() -> Fallible {
    let devices = || async {
        // SAFETY: each call gets a string or an open descriptor, and room for a status.
        unsafe {
            let (root, mut all) = (c"/".as_ptr(), [std::mem::zeroed::<libc::stat>(); 4]);
            libc::stat(root, &mut all[0]);
            libc::lstat(root, &mut all[1]);
            libc::fstat(libc::open(root, libc::O_RDONLY), &mut all[2]);
            libc::fstatat(libc::AT_FDCWD, root, &mut all[3], 0);
            all.map(|status| status.st_dev)
        }
    };
    let (one, other) =
        (sim_tokio::spawn("one", devices()).await?, sim_tokio::spawn("other", devices()).await?);
    assert!(one == [one[0]; 4] && other == [other[0]; 4] && one != other);
    Ok(())
}

#[test]
fn the_random_device_follows_the_seed() {
    isolate(|| {
        let summary = sim_tokio::sweep().seeds(0..2).twice().run(|| async {
            sim_tokio::spawn("node", async {
                let mut bytes = [0; 16];
                File::open("/dev/urandom").unwrap().read_exact(&mut bytes).unwrap();
                assert_ne!(bytes, [0; 16]);
                sim_core::note(format!("{bytes:?}"));
            })
            .await
        });
        assert_eq!(summary.verdict(), Verdict::Passed, "{summary}");
    });
}

#[test]
fn a_file_that_one_run_leaves_for_the_next_is_named() {
    isolate(|| {
        let folder = tempfile::tempdir().unwrap();
        let finding = crate::finding_of(async || {
            let paths = [process::scratch().unwrap().join("private"), folder.path().join("kept")];
            let append = |path| {
                let text = fs::read_to_string(&path).unwrap_or_default() + "|";
                sim_core::note(&text);
                fs::write(path, text).unwrap();
            };
            sim_tokio::spawn("app", async move { paths.map(append) }).await.unwrap();
        });
        let [_, _, hint] = &finding.details[..] else { panic!("{finding:?}") };
        assert!(finding.rule == "nondeterminism" && hint.contains("/kept for writing"), "{hint}");
    });
}
