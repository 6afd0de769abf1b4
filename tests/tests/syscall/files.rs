//! Private files.

use std::fs;
use std::process::Command as RealCommand;
use std::time::Duration;

use sim_core::{block_on, time};
use sim_net::process::{Command, output, scratch};
use sim_syscall::Binary;

use crate::support::{assert_unsupported, calmly, finish, habit, printed, shell};

#[test]
fn what_a_program_deletes_and_rewrites_is_intact_afterwards() {
    let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let originals = [&folder, &home].into_iter().flat_map(|place| {
        fs::create_dir(place.path().join("inner")).unwrap();
        ["kept", "inner/deep", "log"].map(|name| place.path().join(name))
    });
    let originals = Vec::from_iter(originals);
    originals.iter().for_each(|file| fs::write(file, "old\n").unwrap());
    let script = r#"for place in . "$HOME"; do
        cd "$place"; cat kept; echo new > kept; echo new >> log; mv inner moved; cat moved/deep
        rm -r moved; echo new > added; chmod 0 added; ls; cat kept log
    done"#;
    let mut command = RealCommand::new("sh");
    command.args(["-ec", script]).current_dir(&folder).env("HOME", home.path());
    let program = Binary::from_command(&command).unwrap();
    for _ in 0..2 {
        assert_eq!(calmly(&program), "old\nold\nadded\nkept\nlog\nnew\nold\nnew\n".repeat(2));
    }
    assert!(originals.iter().all(|file| fs::read(file).unwrap() == b"old\n"));
    assert_eq!([&folder, &home].map(|place| fs::read_dir(place).unwrap().count()), [3, 3]);
}

#[test]
fn a_restart_keeps_the_files_and_frees_the_locks() {
    let program =
        shell("exec 9>>/dev/shm/lives; flock 9; echo up >&9; wc -l </dev/shm/lives; sleep 999");
    for _ in 0..2 {
        let log = block_on(async {
            let node = Command::new(program.clone()).start().node();
            time::sleep(Duration::from_secs(1)).await;
            node.restart();
            time::sleep(Duration::from_secs(1)).await;
            output(node)
        });
        assert_eq!(log.unwrap(), "1\n2\n");
    }
}

#[test]
fn the_nodes_of_a_run_share_its_files() {
    let (writer, reader) =
        (shell("echo hi > /dev/shm/note"), shell("cat /dev/shm/note || echo none"));
    assert_eq!(calmly(&reader), "none\n");
    let read = block_on(async { printed(&writer).await + &printed(&reader).await });
    assert_eq!(read.unwrap(), "hi\n");
}

#[test]
fn what_the_layer_cannot_do_ends_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let [file, pipe] = ["file", "pipe"].map(|name| format!("{}/{name}", folder.path().display()));
    fs::write(&file, "bytes").unwrap();
    assert_unsupported(block_on(printed(&habit(&["change_mapped", &file]))), "which is mapped");
    assert!(RealCommand::new("mkfifo").arg(&pipe).status().unwrap().success());
    assert_unsupported(
        block_on(printed(&shell(&format!("cat '{pipe}'")))),
        "a real pipe or device",
    );
}

#[test]
fn the_scratch_folder_has_one_path_and_one_date() {
    let program = shell("pwd; cat note; date -r note +%F; echo more >> note");
    for note in ["first\n", "second\n"] {
        let seen = block_on(async {
            let real = scratch().unwrap().join("note");
            fs::write(&real, note).unwrap();
            let seen =
                finish(Command::new(program.clone()).current_dir(Binary::SCRATCH).spawn()).await;
            seen + &fs::read_to_string(real).unwrap()
        });
        assert_eq!(seen.unwrap(), format!("/.scratch\n{note}2026-01-01\n{note}"));
    }
}
