//! The journal of changes, and inotify, which reads it.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::task::Waker;

use libc::{IN_CREATE, IN_DELETE, IN_DELETE_SELF, IN_MOVE_SELF, IN_MOVED_FROM, IN_MOVED_TO};

use super::{Id, Layer, Place};
use crate::linux::{Outcome, fail};

#[derive(Clone)]
pub(super) struct Change {
    file: Id,
    place: Place,
    /// The events for a watcher of the file, and for a watcher of its directory.
    own_events: u32,
    directory_events: u32,
    is_directory: bool,
    cookie: u32,
}

impl Change {
    /// A file that another replaces is not reported as deleted from its directory.
    pub(super) fn hide_from_directory(&mut self) {
        self.directory_events = 0;
    }
}

impl Layer {
    /// Notes a change of `file`, by the event that a watcher of its directory gets.
    pub(crate) fn record(&mut self, file: Id, event: u32, cookie: u32) {
        let inode = &self[file];
        let own_events = match event {
            IN_DELETE if inode.links == 0 => IN_DELETE_SELF,
            IN_MOVED_TO => IN_MOVE_SELF,
            IN_CREATE | IN_DELETE | IN_MOVED_FROM => 0,
            other => other,
        };
        let (place, is_directory) = (inode.place.clone(), inode.kind() == libc::S_IFDIR);
        let directory_events = event;
        self.journal.push(Change {
            file,
            place,
            own_events,
            directory_events,
            is_directory,
            cookie,
        });
        self.wake();
    }
}

/// An inotify descriptor. It reports what the run changes, and no reads or opens.
#[derive(Clone, Default)]
pub(crate) struct Watcher(RefCell<Watching>);

#[derive(Clone, Default)]
struct Watching {
    /// The number and the events of each file's watch.
    watches: BTreeMap<Id, (i32, u32)>,
    last_number: i32,
    /// How much of the journal has been turned into events.
    seen: usize,
    events: VecDeque<Vec<u8>>,
}

impl Watching {
    fn catch_up(&mut self, layer: &Layer) {
        for change in &layer.journal[std::mem::replace(&mut self.seen, layer.journal.len())..] {
            let kind = if change.is_directory { libc::IN_ISDIR } else { 0 };
            let audiences = [
                (change.file, change.own_events, &[][..]),
                (change.place.directory, change.directory_events, &change.place.name),
            ];
            for (watched, event, name) in audiences {
                match self.watches.get(&watched) {
                    Some(&(number, wanted)) if wanted & event != 0 => {
                        self.push(number, event | kind, change.cookie, name);
                    }
                    _ => {}
                }
            }
            if change.own_events == IN_DELETE_SELF {
                self.forget(change.file);
            }
        }
    }

    fn push(&mut self, number: i32, mask: u32, cookie: u32, name: &[u8]) {
        let length = if name.is_empty() { 0 } else { (name.len() + 1).next_multiple_of(16) };
        let mut event =
            [bytemuck::bytes_of(&[number as u32, mask, cookie, length as u32]), name].concat();
        event.resize(16 + length, 0);
        if self.events.back() != Some(&event) {
            self.events.push_back(event);
        }
    }

    fn forget(&mut self, file: Id) {
        if let Some((number, _)) = self.watches.remove(&file) {
            self.push(number, libc::IN_IGNORED, 0, &[]);
        }
    }
}

impl Watcher {
    pub(crate) fn add(&self, layer: &Layer, file: Id, mask: u32) -> i32 {
        let state = &mut *self.0.borrow_mut();
        state.catch_up(layer);
        let (number, wanted) = state.watches.entry(file).or_insert_with(|| {
            state.last_number += 1;
            (state.last_number, 0)
        });
        *wanted = if mask & libc::IN_MASK_ADD == 0 { mask } else { *wanted | mask };
        *number
    }

    pub(crate) fn remove(&self, layer: &Layer, number: i32) -> Outcome<()> {
        let mut state = self.0.borrow_mut();
        state.catch_up(layer);
        let watched = state.watches.iter().find(|(_, watch)| watch.0 == number).map(|it| *it.0);
        watched.map_or(fail(libc::EINVAL), |file| {
            state.forget(file);
            Ok(())
        })
    }

    /// The events that fit in `most` bytes, or `EAGAIN`.
    pub(crate) fn read(&self, layer: &Layer, most: usize) -> Outcome<Vec<u8>> {
        let (mut state, mut bytes) = (self.0.borrow_mut(), Vec::new());
        state.catch_up(layer);
        while let Some(event) = state.events.pop_front_if(|it| bytes.len() + it.len() <= most) {
            bytes.extend(event);
        }
        match (bytes.is_empty(), state.events.is_empty()) {
            (true, true) => fail(libc::EAGAIN),
            (true, false) => fail(libc::EINVAL),
            (false, _) => Ok(bytes),
        }
    }
}

impl sim_posix::Device for Watcher {
    fn events(&self, waker: &Waker) -> i32 {
        let (layer, mut state) = (Layer::current(), self.0.borrow_mut());
        layer.borrow_mut().wake_at_change(waker);
        state.catch_up(&layer.borrow());
        if state.events.is_empty() { 0 } else { libc::EPOLLIN }
    }

    fn copy(self: Rc<Self>) -> Rc<dyn sim_posix::Device> {
        Rc::new(Watcher::clone(&self))
    }
}
