//! The files that are generated on look-up: `/proc/self`, the simulated `PATH` and the scratch
//! folder.

use std::fmt::Write;

use sim_net::process::Command;

use super::{Machine, Pid, Stage};
use crate::Binary;
use crate::linux::Outcome;
use crate::linux::files::{Content, Id, OpenFile, PROCESSES, PROGRAMS, Place, ROOT};
use crate::linux::tracee::{PAGE, Region, STACK_SIZE, TOP};

/// The memory use that is reported for every process, since the real figure varies between runs.
const RESIDENT_PAGES: u64 = 16_384;

impl Machine {
    /// The generated file at `place`, if there is one. `follows` says whether the caller follows
    /// links.
    pub(super) fn generated_entry(
        &mut self,
        pid: Pid,
        place: &Place,
        follows: bool,
    ) -> Outcome<Option<Id>> {
        let own = || PROCESSES.child(pid.to_string().as_bytes());
        let name = String::from_utf8_lossy(&place.name);
        let content = match place.directory {
            ROOT if name == Binary::SCRATCH[1..] => {
                self.stage.need_run()?;
                self.layer.borrow_mut().provide_scratch(place)?;
                None
            }
            PROGRAMS => self.simulated_program(&name)?,
            PROCESSES if name == "self" => Some(Content::Link(pid.to_string().into())),
            PROCESSES => (name == pid.to_string()).then(Content::empty_directory),
            directory if directory == own() => match (&*name, follows) {
                ("fd", _) => return Ok(Some(self.descriptor_links(pid, place))),
                ("exe", true) => return Ok(Some(self.process(pid).executable)),
                _ => self.process_file(pid, &name)?,
            },
            // The link leads to the open file itself, which may have lost its name.
            directory if follows && directory == own().child(b"fd") => {
                let file =
                    name.parse().ok().and_then(|it| self.process(pid).descriptors.get(it).ok());
                return Ok(file.and_then(|file| file.as_device::<OpenFile>()).map(|open| open.id));
            }
            _ => None,
        };
        Ok(content
            .map(|content| self.layer.borrow_mut().provide_unlisted(place.clone(), content, 0o555)))
    }

    fn simulated_program(&mut self, name: &str) -> Outcome<Option<Content>> {
        if Command::find(name).is_ok() {
            self.stage.need_run()?;
            return Ok(Some(Content::text("")));
        }
        if let Stage::StartUp { absent, .. } = &mut self.stage {
            absent.insert(name.to_owned());
        }
        Ok(None)
    }

    fn descriptor_links(&mut self, pid: Pid, place: &Place) -> Id {
        let mut layer = self.layer.borrow_mut();
        let directory = layer.provide_unlisted(place.clone(), Content::empty_directory(), 0o555);
        for (number, file) in self.processes[&pid].descriptors.iter() {
            let content = match file.as_device::<OpenFile>() {
                Some(open) => Content::Link(layer.path(open.id)),
                None => Content::Descriptor(number),
            };
            layer.provide(Place::new(directory, number.to_string()), content, 0o777);
        }
        directory
    }

    fn process_file(&self, pid: Pid, name: &str) -> Outcome<Option<Content>> {
        let (process, layer, threads) =
            (&self.processes[&pid], self.layer.borrow(), self.threads_of(pid));
        let (parent, group, session, count) =
            (process.parent, process.group, process.session, threads.len());
        let (pages, bytes) = (RESIDENT_PAGES, RESIDENT_PAGES * PAGE);
        Ok(Some(match (name, threads.first()) {
            ("exe", _) => Content::Link(layer.path(process.executable)),
            ("cwd", _) => Content::Link(layer.path(process.folder)),
            ("cmdline", _) => Content::text([process.arguments.join(&0), vec![0]].concat()),
            ("maps", Some(tid)) => Content::text(maps(self.threads[tid].real.memory().regions()?)),
            ("statm", _) => Content::text(format!("{pages} {pages} 0 0 0 {pages} 0\n")),
            ("stat", _) => Content::text(format!(
                "{pid} (program) R {parent} {group} {session} 0 -1 0 0 0 0 0 0 0 0 0 20 0 {count} 0 0 \
                 {bytes} {pages} 0 0 0 {}{}\n",
                TOP - PAGE,
                " 0".repeat(24)
            )),
            _ => return Ok(None),
        }))
    }
}

/// `/proc/self/maps`, without what differs between runs: inode numbers, and where the kernel has
/// not merged two neighbours.
fn maps(mut regions: Vec<Region>) -> String {
    regions.retain(|region| region.start < TOP);
    regions.dedup_by(|next, last| {
        let is_same = next.start == last.end
            && (&next.permissions, &next.path) == (&last.permissions, &last.path);
        last.end = if is_same { next.end } else { last.end };
        is_same
    });
    regions.iter().fold(
        String::new(),
        |mut text, Region { start, end, permissions, offset, path }| {
            let path = if *start == TOP - STACK_SIZE { "[stack]" } else { path };
            let _ =
                writeln!(text, "{start:08x}-{end:08x} {permissions} {offset:08x} 00:00 0 {path}");
            text
        },
    )
}
