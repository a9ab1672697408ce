//! A buffered reader with look-ahead, which archive formats need to find where a record ends.

use std::io::{self, BufRead, ErrorKind, Read};

use super::cut_short;

const BUFFER_BYTES: usize = 64 * 1024;

/// An archive's bytes, with look-ahead and a count of what has been consumed.
pub struct Input<R> {
    source: R,
    buffer: Box<[u8]>,
    /// The unread part of the buffer.
    start: usize,
    end: usize,
    position: u64,
}

impl<R: Read> Input<R> {
    pub fn new(source: R) -> Self {
        Input { source, buffer: vec![0; BUFFER_BYTES].into(), start: 0, end: 0, position: 0 }
    }

    /// The next bytes, without consuming them: at least `wanted`, unless the source ends sooner.
    pub fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        if self.end - self.start < wanted {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        while self.end - self.start < wanted {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(length) => self.end += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.start..self.end])
    }

    /// How many bytes have been consumed.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let array = *self.peek(N)?.first_chunk().ok_or_else(cut_short)?;
        self.consume(N);
        Ok(array)
    }

    pub fn vector(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.exactly(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The next `length` bytes, as a reader that fails if the source has fewer.
    pub fn exactly(&mut self, length: u64) -> Exactly<'_, R> {
        Exactly { input: self, left: length }
    }
}

impl<R: Read> BufRead for Input<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)
    }

    fn consume(&mut self, length: usize) {
        let length = length.min(self.end - self.start);
        self.start += length;
        self.position += length as u64;
    }
}

impl<R: Read> Read for Input<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}

/// A reader of a fixed number of an [`Input`]'s bytes, which fails if they are cut short.
pub struct Exactly<'a, R> {
    input: &'a mut Input<R>,
    left: u64,
}

impl<R: Read> BufRead for Exactly<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.left == 0 {
            return Ok(&[]);
        }
        match self.input.fill_buf()? {
            [] => Err(cut_short()),
            bytes => Ok(&bytes[..self.left.min(bytes.len() as u64) as usize]),
        }
    }

    fn consume(&mut self, length: usize) {
        self.left = self.left.saturating_sub(length as u64);
        self.input.consume(length);
    }
}

impl<R: Read> Read for Exactly<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}
