//! The simulated machine against the real one.
//!
//! Each probe of `programs/parity` runs natively and then on every host, and must see the same.
//! A host that cannot do so must end the run as unsupported, and its manual must say so.
#![cfg(target_os = "linux")]

use std::process::Command as RealCommand;

use futures::AsyncReadExt;
use sim_core::{Finding, Level};
use sim_guest::Guest;
use sim_net::process::{Command, output};
use sim_tests::runtime::{self, Runtime};

use crate::node;
use crate::support::{program, python_versions};

/// A way of running a real program in the simulation.
struct Host {
    name: &'static str,
    command: fn(&RealCommand) -> Command,
    /// The probes that it refuses, each with words that both its finding and its manual hold.
    refuses: &'static [(&'static str, &'static str)],
    /// It names the topic of every probe, which is the first word of the probe's name.
    manual: &'static str,
}

const HOSTS: &[Host] = &[
    SHIM,
    #[cfg(target_arch = "x86_64")]
    SYSCALL,
];

#[cfg(target_arch = "x86_64")]
const SYSCALL: Host = Host {
    name: "syscall",
    command: |real| Command::new(sim_syscall::Binary::from_command(real).unwrap()),
    refuses: &[("flags_out_of_band", "urgent data")],
    manual: include_str!("../../../docs/syscall.md"),
};

const SHIM: Host = Host {
    name: "shim",
    command: |real| Command::new(Guest::from_command(real).unwrap()),
    refuses: &[
        ("flags_out_of_band", "out-of-band data"),
        ("polling_edge_triggered", "edge-triggered `epoll`"),
        ("processes_get_other_signals", "to another process"),
        ("processes_inherit_descriptors", "descriptor"),
    ],
    manual: include_str!("../../../docs/guests.md"),
};

/// A file of probes, and the interpreter that runs it.
struct Probes {
    runtime: Runtime,
    file: &'static str,
}

impl Probes {
    fn command(&self, names: &[&str]) -> RealCommand {
        let mut command = RealCommand::new(self.runtime.executable());
        command.arg(program("parity").join(self.file)).args(names);
        command
    }

    fn natively(&self, names: &[&str]) -> String {
        let output = self.command(names).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn on(&self, host: &Host, names: &[&str]) -> Result<String, Box<Finding>> {
        sim_core::block_on(async {
            let mut child = (host.command)(&self.command(names)).name("probes").spawn();
            let mut seen = String::new();
            child.stdout.take().unwrap().read_to_string(&mut seen).await.unwrap();
            assert!(child.wait().await.success(), "{seen}{}", output(child.node()));
            seen
        })
    }

    fn compare(&self) {
        let listed = self.natively(&[]);
        let names = Vec::from_iter(listed.split_whitespace());
        let real = self.natively(&names);
        assert_eq!(real.lines().count(), names.len(), "{real}");
        for host in HOSTS {
            let place =
                format!("{} on the {} host", self.runtime.executable().display(), host.name);
            let is_served = |name: &&str| host.refuses.iter().all(|(refused, _)| refused != name);
            let served = Vec::from_iter(names.iter().copied().filter(is_served));
            let simulated = self.on(host, &served).unwrap_or_else(|it| panic!("{place}: {it:#?}"));
            let differing = real.lines().filter(|line| is_served(&line.split(':').next().unwrap()));
            let differing = differing.zip(simulated.lines()).filter(|(real, ours)| real != ours);
            assert_eq!(Vec::from_iter(differing), [], "real and simulated, with {place}");
            assert_eq!(simulated.lines().count(), served.len(), "{place}");

            for (name, words) in host.refuses.iter().filter(|(name, _)| names.contains(name)) {
                let finding = self.on(host, &[name]).unwrap_err();
                assert_eq!(finding.level, Level::Unsupported, "{name} with {place}");
                assert!(finding.message.contains(words), "{name} with {place}: {finding:?}");
                assert!(host.manual.contains(words), "the manual does not mention {words}");
            }
            for topic in names.iter().filter_map(|name| name.split('_').next()) {
                let row = format!("\n| {topic} |");
                assert!(host.manual.to_lowercase().contains(&row), "the manual has no row {topic}");
            }
        }
    }
}

#[test]
fn python_sees_what_it_would_natively() {
    for runtime in python_versions().iter().filter_map(|version| runtime::python(version, &[])) {
        Probes { runtime, file: "probes.py" }.compare();
    }
}

#[test]
fn node_sees_what_it_would_natively() {
    for runtime in node::versions(&[]) {
        Probes { runtime, file: "probes.cjs" }.compare();
    }
}
