//! Maps an ELF executable into an empty process, and builds its stack, as the kernel would.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use libc::{ENOEXEC, MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};
use rustix::process::{getegid, geteuid, getgid, getuid};
use syscalls::Sysno;

use crate::linux::tracee::{PAGE, TOP, Thread, VDSO, auxiliary_value};
use crate::linux::{Outcome, Stop, fail, unsupported};

const AT_MINSIGSTKSZ: u64 = 51;

pub(super) struct Image {
    file: Rc<File>,
    /// What is added to the addresses in the file.
    base: u64,
    entry: u64,
    headers_offset: u64,
    segments: Vec<Segment>,
}

struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    stored: u64,
    size: u64,
}

fn read<T: bytemuck::Pod>(file: &File, offset: u64, count: usize) -> Outcome<Vec<T>> {
    let mut values = vec![T::zeroed(); count];
    let result = file.read_exact_at(bytemuck::cast_slice_mut(&mut values), offset);
    result.map(|()| values).map_err(|_| Stop::Errno(ENOEXEC))
}

impl Image {
    /// Reads the headers. A position-independent image will be mapped at `base`.
    pub(super) fn read(file: Rc<File>, base: u64) -> Outcome<Image> {
        let header: Vec<u64> = read(&file, 0, 8)?;
        let halves: &[u16] = bytemuck::cast_slice(&header);
        let [b'\x7f', b'E', b'L', b'F', class, ..] = header[0].to_le_bytes() else {
            return fail(ENOEXEC);
        };
        let base = match (class, halves[9], halves[8]) {
            (libc::ELFCLASS64, libc::EM_X86_64, libc::ET_EXEC) => 0,
            (libc::ELFCLASS64, libc::EM_X86_64, libc::ET_DYN) => base,
            _ => return unsupported("it is no executable for x86-64"),
        };
        let (entry, headers_offset) = (header[3], header[4]);
        let headers: Vec<[u64; 7]> = read(&file, headers_offset, halves[28].into())?;
        let segments = headers.into_iter().map(|[kind, offset, address, _, stored, size, _]| {
            Segment { kind: kind as u32, flags: (kind >> 32) as u32, offset, address, stored, size }
        });
        let image = Image { file, base, entry, headers_offset, segments: segments.collect() };
        let is_sane =
            |it: &Segment| it.offset.max(it.address).max(it.size) < TOP && it.stored <= it.size;
        if entry < TOP && image.loaded().all(is_sane) { Ok(image) } else { fail(ENOEXEC) }
    }

    fn loaded(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == libc::PT_LOAD)
    }

    /// The path of its dynamic linker.
    pub(super) fn interpreter(&self) -> Outcome<Option<Vec<u8>>> {
        let segment = self.segments.iter().find(|segment| segment.kind == libc::PT_INTERP);
        let length = |segment: &Segment| segment.stored.clamp(1, PAGE) as usize - 1;
        segment.map(|segment| read(&self.file, segment.offset, length(segment))).transpose()
    }

    pub(super) fn entry(&self) -> u64 {
        self.base + self.entry
    }

    pub(super) fn map(&self, thread: &Thread) -> Outcome<()> {
        let map = |start: u64, end: u64, protection: i32, flags: i32, file: u64, offset: u64| {
            let flags = (flags | MAP_PRIVATE | MAP_FIXED) as u64;
            let arguments =
                [start, end.saturating_sub(start), protection as u64, flags, file, offset];
            if start < end {
                thread.call_checked(Sysno::mmap, &arguments).map(drop)
            } else {
                Ok(())
            }
        };
        Ok(thread.with_file(self.file.as_fd(), libc::O_RDONLY, |file| {
            for segment in self.loaded() {
                let bits =
                    [(libc::PF_R, PROT_READ), (libc::PF_W, PROT_WRITE), (libc::PF_X, PROT_EXEC)];
                let protection =
                    bits.iter().filter(|it| segment.flags & it.0 != 0).map(|it| it.1).sum();
                let start = self.base + segment.address;
                let (first_page, stored_end) = (start - start % PAGE, start + segment.stored);
                let zeros = if segment.stored == 0 {
                    first_page
                } else {
                    stored_end.next_multiple_of(PAGE)
                };
                map(
                    first_page,
                    zeros,
                    protection,
                    0,
                    file,
                    segment.offset - segment.offset % PAGE,
                )?;
                map(zeros, start + segment.size, protection, MAP_ANONYMOUS, 0, 0)?;
                if segment.size > segment.stored {
                    // As in the kernel, a segment that cannot be written keeps the file's bytes.
                    let _ = thread
                        .memory()
                        .write(stored_end, &vec![0; zeros.saturating_sub(stored_end) as usize]);
                }
            }
            Ok(())
        })?)
    }

    /// Where the program headers are once it is mapped.
    fn headers(&self) -> u64 {
        let offset = self.headers_offset;
        let holder = self.loaded().find(|it| (it.offset..it.offset + it.stored).contains(&offset));
        self.base + holder.map_or(0, |segment| segment.address + offset - segment.offset)
    }
}

/// What a new program finds on its stack.
pub(super) struct Stack<'a> {
    pub(super) path: &'a [u8],
    pub(super) arguments: &'a [Vec<u8>],
    pub(super) variables: &'a [Vec<u8>],
    pub(super) random: Vec<u8>,
}

impl Stack<'_> {
    /// The bytes from the stack pointer up to [`TOP`].
    pub(super) fn bytes(&self, program: &Image, interpreter: Option<&Image>) -> Vec<u8> {
        let others = [self.path, b"x86_64", &self.random];
        let strings = Vec::from_iter(
            self.arguments.iter().chain(self.variables).map(Vec::as_slice).chain(others),
        );
        let mut text = strings.join(&0);
        text.resize((text.len() + 8).next_multiple_of(16), 0);
        let mut addresses = strings.iter().scan(TOP - text.len() as u64, |next, string| {
            Some(std::mem::replace(next, *next + string.len() as u64 + 1))
        });
        let mut words = vec![self.arguments.len() as u64];
        words.extend(addresses.by_ref().take(self.arguments.len()).chain([0]));
        words.extend(addresses.by_ref().take(self.variables.len()).chain([0]));
        let pointers =
            [libc::AT_EXECFN, libc::AT_PLATFORM, libc::AT_RANDOM].into_iter().zip(addresses);
        let real = [libc::AT_HWCAP, libc::AT_HWCAP2, AT_MINSIGSTKSZ]
            .map(|key| (key, auxiliary_value(key)));
        let own = [
            (libc::AT_SYSINFO_EHDR, VDSO),
            (libc::AT_PAGESZ, PAGE),
            (libc::AT_CLKTCK, 100),
            (libc::AT_PHDR, program.headers()),
            (libc::AT_PHENT, 56),
            (libc::AT_PHNUM, program.segments.len() as u64),
            (libc::AT_BASE, interpreter.map_or(0, |image| image.base)),
            (libc::AT_ENTRY, program.entry()),
            (libc::AT_UID, getuid().as_raw().into()),
            (libc::AT_EUID, geteuid().as_raw().into()),
            (libc::AT_GID, getgid().as_raw().into()),
            (libc::AT_EGID, getegid().as_raw().into()),
            (libc::AT_SECURE, 0),
            (libc::AT_NULL, 0),
        ];
        let known = real.into_iter().filter(|(_, value)| *value != 0);
        words.extend(pointers.chain(known).chain(own).flat_map(<[u64; 2]>::from));
        words.resize(words.len().next_multiple_of(2), 0);
        [bytemuck::cast_slice(&words), &text[..]].concat()
    }
}
