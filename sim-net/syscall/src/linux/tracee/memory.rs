//! Reading and writing a stopped process's memory.

use std::ffi::c_void;
use std::{fs, io, ptr};

use bytemuck::Pod;
use sim_posix::Errno;

use super::PAGE;
use super::ptrace::Tid;

/// Linux's limit for one argument or variable.
const LONGEST_STRING: usize = 128 << 10;

type Result<T> = std::result::Result<T, Errno>;

/// The memory of a process. An access that the process itself could not make fails with `EFAULT`.
#[derive(Clone, Copy)]
pub(crate) struct Memory(pub(super) Tid);

fn span(address: *const u8, length: usize) -> libc::iovec {
    libc::iovec { iov_base: address as *mut c_void, iov_len: length }
}

fn whole(count: isize, length: usize) -> Result<()> {
    if count == length as isize { Ok(()) } else { Err(Errno(libc::EFAULT)) }
}

impl Memory {
    pub(crate) fn read(self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let ours = span(buffer.as_mut_ptr(), buffer.len());
        let theirs = span(ptr::without_provenance(address as usize), buffer.len());
        // SAFETY: the only memory of ours that the kernel writes is `buffer`.
        whole(unsafe { libc::process_vm_readv(self.0.0, &ours, 1, &theirs, 1, 0) }, buffer.len())
    }

    pub(crate) fn write(self, address: u64, bytes: &[u8]) -> Result<()> {
        let ours = span(bytes.as_ptr(), bytes.len());
        let theirs = span(ptr::without_provenance(address as usize), bytes.len());
        // SAFETY: the kernel only reads our memory, within `bytes`.
        whole(unsafe { libc::process_vm_writev(self.0.0, &ours, 1, &theirs, 1, 0) }, bytes.len())
    }

    /// `count` values. More than a call may sensibly pass is `EINVAL`.
    pub(crate) fn array<T: Pod>(self, address: u64, count: u64) -> Result<Vec<T>> {
        if count > (1 << 28) / size_of::<T>() as u64 {
            return Err(Errno(libc::EINVAL));
        }
        let mut values = vec![T::zeroed(); count as usize];
        self.read(address, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    pub(crate) fn get<T: Pod>(self, address: u64) -> Result<T> {
        let mut value = T::zeroed();
        self.read(address, bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    /// `None` for a null pointer.
    pub(crate) fn get_optional<T: Pod>(self, address: u64) -> Result<Option<T>> {
        (address != 0).then(|| self.get(address)).transpose()
    }

    pub(crate) fn put<T: Pod>(self, address: u64, value: T) -> Result<()> {
        self.write(address, bytemuck::bytes_of(&value))
    }

    /// Does nothing for a null pointer.
    pub(crate) fn put_optional<T: Pod>(self, address: u64, value: T) -> Result<()> {
        if address == 0 { Ok(()) } else { self.put(address, value) }
    }

    /// A C string, without its final zero.
    pub(crate) fn string(self, address: u64) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < LONGEST_STRING {
            // The next page may not be mapped.
            let at = address.wrapping_add(text.len() as u64);
            let piece = self.array::<u8>(at, (PAGE - at % PAGE).min(256))?;
            let end = piece.iter().position(|byte| *byte == 0);
            text.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Ok(text);
            }
        }
        Err(Errno(libc::E2BIG))
    }

    /// An array of C strings that ends with a null pointer, such as `argv`.
    pub(crate) fn strings(self, address: u64) -> Result<Vec<Vec<u8>>> {
        let mut strings = Vec::new();
        while let Some(string @ 1..) = self.get_optional(address + 8 * strings.len() as u64)? {
            strings.push(self.string(string)?);
        }
        Ok(strings)
    }

    /// The process's mappings, lowest first.
    pub(crate) fn regions(self) -> io::Result<Vec<Region>> {
        let maps = fs::read(format!("/proc/{}/maps", self.0.0))?;
        Ok(String::from_utf8_lossy(&maps).lines().filter_map(Region::parse).collect())
    }
}

/// A line of `/proc/PID/maps`.
pub(crate) struct Region {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// Such as `rw-p`.
    pub(crate) permissions: String,
    pub(crate) offset: u64,
    pub(crate) path: String,
}

impl Region {
    fn parse(line: &str) -> Option<Region> {
        let number = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Region {
            start: number(start)?,
            end: number(end)?,
            permissions: fields.next()?.to_owned(),
            offset: number(fields.next()?)?,
            path: fields.nth(2).unwrap_or_default().trim_start().to_owned(),
        })
    }
}
