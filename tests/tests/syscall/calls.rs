//! System calls, against the real kernel.

use std::process::Command as RealCommand;

use sim_core::block_on;
use sim_syscall::Binary;

use crate::support::{assert_unsupported, calmly, compile, habit, printed, shell};

#[test]
fn calls_do_what_the_kernel_does() {
    let executable = compile("calls");
    let groups = "files directories watches descriptors locks memory signals timers threads \
        processes sockets machine other_forms";
    for group in groups.split(' ') {
        let folder = tempfile::tempdir().unwrap();
        let mut command = RealCommand::new(&executable);
        command.arg(group).current_dir(&folder);
        // This leaves the folder empty for the real run.
        let simulated = calmly(&Binary::from_command(&command).unwrap());
        let real = command.output().unwrap();
        assert!(real.status.success(), "{group}: {real:?}");
        let real = String::from_utf8(real.stdout).unwrap();
        let differing = real.lines().zip(simulated.lines()).filter(|(real, ours)| real != ours);
        assert_eq!(Vec::from_iter(differing), [], "real and simulated {group}");
        assert_eq!(real.lines().count(), simulated.lines().count(), "{group}");
    }
}

#[test]
fn what_is_not_modelled_ends_the_run_with_its_name() {
    let cases = [
        ("trace", "the system call ptrace, which is not modelled"),
        ("unknown_call", "system call 9999"),
        ("stop", "signal 19 would stop"),
        ("profile", "a timer on processor time"),
        ("lease", "fcntl with command 1024"),
        ("adopt", "prctl with option 36"),
        ("share_files", "clone with the flags 0x411"),
        ("futex_operation", "futex with operation 5"),
        ("silent_timer", "a timer that sends no signal"),
        ("pass_descriptor", "sends descriptors"),
    ];
    for (name, words) in cases {
        assert_unsupported(block_on(printed(&habit(&[name]))), words);
    }
}

#[test]
fn a_finding_says_what_its_party_was_refused() {
    let details = |script: &str| {
        let shell = shell(script);
        let outcome = sim_core::run(0, || async {
            printed(&shell).await;
            sim_core::Finding::error("odd", "it is odd").with_party("child").report();
        });
        outcome.findings[0].details.join("\n")
    };
    let refused = details("test -e /sys/class/net/eth0 || true");
    assert!(refused.contains("the syscall host refused child: /sys/class/net"), "{refused}");
    assert_eq!(details("true"), "");
}
