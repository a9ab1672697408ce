//! Decompresses as `gzip -dc` does: one member after another, up to the first bytes that are not a
//! member.
//!
//! Parallel compressors write several members. bsdtar pads its output with zeros, and some tools
//! append a signature; flate2's `MultiGzDecoder` refuses both.

use std::io::{self, Read};

use flate2::bufread::GzDecoder;

use super::damaged;
use super::input::Input;

const MAGIC: [u8; 2] = [0x1f, 0x8b];

struct Members<R> {
    /// None after the last member.
    current: Option<GzDecoder<Input<R>>>,
}

pub fn gunzip(compressed: impl Read) -> io::Result<impl Read> {
    let current = next_member(Input::new(compressed))?;
    if current.is_none() {
        return Err(damaged("it is not in gzip format, though its name says so"));
    }
    Ok(Members { current })
}

fn next_member<R: Read>(mut input: Input<R>) -> io::Result<Option<GzDecoder<Input<R>>>> {
    let is_member = input.peek(MAGIC.len())?.starts_with(&MAGIC);
    Ok(is_member.then(|| GzDecoder::new(input)))
}

impl<R: Read> Read for Members<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.current {
            let length = member.read(out)?;
            if length > 0 || out.is_empty() {
                return Ok(length);
            }
            if let Some(ended) = self.current.take() {
                self.current = next_member(ended.into_inner())?;
            }
        }
        Ok(0)
    }
}
