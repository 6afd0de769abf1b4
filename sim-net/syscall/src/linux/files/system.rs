//! The files that describe the machine. The real ones would differ from run to run.

use std::collections::BTreeMap;
use std::io;

use super::{Content, Device, Id, Inode, Layer, Place};

pub(crate) const ROOT: Id = Id(2);
/// `/proc`.
pub(crate) const PROCESSES: Id = Id(3);
/// The directory in which the programs of the simulated `PATH` appear.
pub(crate) const PROGRAMS: Id = Id(4);
pub(crate) const PROGRAMS_PATH: &str = "/.simulated";

const TEXTS: [(&str, &str); 11] = [
    ("etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"),
    ("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
    ("etc/resolv.conf", "nameserver 127.0.0.53\n"),
    (
        "proc/cpuinfo",
        "processor\t: 0\nmodel name\t: virtual\n\nprocessor\t: 1\nmodel name\t: virtual\n\n",
    ),
    ("proc/loadavg", "0.00 0.00 0.00 1/1 1\n"),
    ("proc/meminfo", "MemTotal: 4194304 kB\nMemFree: 2097152 kB\nMemAvailable: 2097152 kB\n"),
    (
        "proc/stat",
        "cpu  0 0 0 0 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0 0 0\ncpu1 0 0 0 0 0 0 0 0 0 0\nbtime 0\n",
    ),
    ("proc/sys/net/core/somaxconn", "4096\n"),
    ("sys/devices/system/cpu/online", "0-1\n"),
    ("sys/devices/system/cpu/possible", "0-1\n"),
    ("sys/devices/system/cpu/present", "0-1\n"),
];

const LINKS: [(&str, &str); 4] = [
    ("dev/fd", "/proc/self/fd"),
    ("dev/stdin", "/proc/self/fd/0"),
    ("dev/stdout", "/proc/self/fd/1"),
    ("dev/stderr", "/proc/self/fd/2"),
];

const DEVICES: [(&str, Device); 4] = [
    ("dev/null", Device::Null),
    ("dev/zero", Device::Zero),
    ("dev/random", Device::Random),
    ("dev/urandom", Device::Random),
];

impl Default for Layer {
    fn default() -> Layer {
        let directory = |name: &str, content| Inode::new(Place::new(ROOT, name), content, 0o555, 0);
        let own = [("proc", PROCESSES), (&PROGRAMS_PATH[1..], PROGRAMS)];
        let entries = own.map(|(name, id)| (name.as_bytes().into(), Some(id))).into();
        let root = directory(".", Content::Directory { real: Some("/".into()), entries });
        let mut inodes = BTreeMap::from([(ROOT, root)]);
        inodes.extend(own.map(|(name, id)| (id, directory(name, Content::empty_directory()))));
        let mut layer = Layer {
            inodes,
            scratch: None,
            journal: Vec::new(),
            locks: Vec::new(),
            waiting: Vec::new(),
        };
        for (path, mode) in [("dev", 0o555), ("dev/shm", 0o1777), ("sys", 0o555)] {
            layer.provide_at(path, Content::empty_directory(), mode);
        }
        for (path, text) in TEXTS {
            layer.provide_at(path, Content::text(text), 0o444);
        }
        for (path, target) in LINKS {
            layer.provide_at(path, Content::Link(target.into()), 0o777);
        }
        for (path, device) in DEVICES {
            layer.provide_at(path, Content::Device(device), 0o666);
        }
        layer
    }
}

impl Layer {
    /// Shows the run's scratch folder at `place`, since its real path differs from run to run.
    pub(crate) fn provide_scratch(&mut self, place: &Place) -> io::Result<()> {
        if self.scratch.is_none() {
            let real = Some(self.scratch.insert(sim_net::process::scratch()?).clone());
            self.provide(
                place.clone(),
                Content::Directory { real, entries: BTreeMap::new() },
                0o700,
            );
        }
        Ok(())
    }

    fn provide_at(&mut self, path: &str, content: Content, mode: u32) {
        let mut names = path.split('/');
        let name = names.next_back().unwrap_or_default();
        let directory = names.fold(ROOT, |outer, name| {
            let place = Place::new(outer, name);
            let found = self.lookup(&place).ok().flatten();
            found.unwrap_or_else(|| self.provide(place, Content::empty_directory(), 0o555))
        });
        self.provide(Place::new(directory, name), content, mode);
    }
}
