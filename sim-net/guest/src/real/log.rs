use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The most bytes that one read of a log returns.
const MOST_BYTES: u64 = 64 * 1024;

/// A nameless file that a real process writes to. Unlike a pipe, it never blocks the writer.
pub(crate) struct Log {
    file: File,
    taken: u64,
}

impl Log {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, taken: 0 })
    }

    pub(crate) fn writer(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub(crate) fn length(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }

    /// The next unread bytes, in order and with none skipped. Empty once everything has been read.
    pub(crate) fn next_piece(&mut self) -> Vec<u8> {
        let mut piece = vec![0; self.length().saturating_sub(self.taken).min(MOST_BYTES) as usize];
        let length =
            if piece.is_empty() { Ok(0) } else { self.file.read_at(&mut piece, self.taken) };
        piece.truncate(length.unwrap_or(0));
        self.taken += piece.len() as u64;
        piece
    }

    /// The unread bytes, or only the last `MOST_BYTES` of them if there are more.
    pub(crate) fn take(&mut self) -> Vec<u8> {
        let end = self.length();
        let length = end.saturating_sub(self.taken).min(MOST_BYTES);
        let mut text = vec![0; length as usize];
        self.taken = end;
        self.file.read_exact_at(&mut text, end - length).map(|()| text).unwrap_or_default()
    }
}
