//! Writes a new file, block after block.

mod keep_alive;
mod open_file;
mod pipeline;
mod replicated;
mod striped;

use std::io::{self, Write};
use std::rc::Rc;

use self::open_file::OpenFile;
use self::replicated::ReplicatedWriter;
use self::striped::StripedWriter;
use super::Hdfs;
use super::block::Block;
use super::cipher::Encrypting;
use crate::NewFile;
use crate::caller::reworded;

/// A writer of a new file. It sends bytes in units, which are packets, or stripes if the file is
/// erasure-coded.
pub struct FileWriter {
    file: OpenFile,
    /// Bytes that do not yet fill a unit.
    buffer: Vec<u8>,
    current: Option<BlockWriter>,
    bytes_in_current: u64,
    /// The latest block that is whole on its DataNodes.
    previous: Option<Block>,
    /// Whether a write has failed. Bytes may then be missing, so the file must not be completed.
    has_failed: bool,
}

enum BlockWriter {
    Replicated(Box<ReplicatedWriter>),
    Striped(StripedWriter),
}

impl FileWriter {
    /// Returns a writer that also encrypts, if the file is in an encryption zone.
    pub fn create(hdfs: Rc<Hdfs>, path: &str, mode: u32) -> io::Result<Box<dyn NewFile>> {
        let (file, cipher) = OpenFile::create(hdfs, path, mode)?;
        let writer = FileWriter {
            file,
            buffer: Vec::new(),
            current: None,
            bytes_in_current: 0,
            previous: None,
            has_failed: false,
        };
        Ok(match cipher {
            Some(cipher) => Box::new(Encrypting::new(writer, cipher)),
            None => Box::new(writer),
        })
    }

    /// Takes bytes as far as the end of the current unit.
    fn accept(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room_in_block = self.file.layout.block_capacity() - self.bytes_in_current;
        let unit_bytes = room_in_block.min(self.file.layout.unit_bytes() as u64) as usize;
        let taken = &bytes[..bytes.len().min(unit_bytes - self.buffer.len())];
        if taken.len() == unit_bytes {
            self.send(taken)?;
        } else {
            self.buffer.extend_from_slice(taken);
            if self.buffer.len() == unit_bytes {
                self.send_buffer()?;
            }
        }
        Ok(taken.len())
    }

    fn send_buffer(&mut self) -> io::Result<()> {
        let buffer = std::mem::take(&mut self.buffer);
        self.send(&buffer)?;
        self.buffer = buffer;
        self.buffer.clear();
        Ok(())
    }

    fn send(&mut self, unit: &[u8]) -> io::Result<()> {
        let writer = match &mut self.current {
            Some(writer) => writer,
            None => {
                self.current.insert(BlockWriter::start(&mut self.file, self.previous.as_ref())?)
            }
        };
        match writer {
            BlockWriter::Replicated(writer) => writer.write(&mut self.file, unit)?,
            BlockWriter::Striped(writer) => writer.write(&mut self.file, unit)?,
        }
        self.bytes_in_current += unit.len() as u64;
        if self.bytes_in_current == self.file.layout.block_capacity() {
            self.end_block()?;
        }
        Ok(())
    }

    fn end_block(&mut self) -> io::Result<()> {
        self.previous = Some(match self.current.take() {
            Some(BlockWriter::Replicated(writer)) => writer.close(&mut self.file)?,
            Some(BlockWriter::Striped(writer)) => writer.close(&mut self.file)?,
            None => return Ok(()),
        });
        self.bytes_in_current = 0;
        Ok(())
    }

    fn check_intact(&self) -> io::Result<()> {
        if self.has_failed {
            return Err(io::Error::other("an earlier write to it has failed"));
        }
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        self.check_intact()?;
        if !self.buffer.is_empty() {
            self.send_buffer()?;
        }
        self.end_block()?;
        self.file.complete(self.previous.as_ref())
    }

    fn with_path(&self, error: io::Error) -> io::Error {
        reworded(&error, format!("cannot write {}: {error}", self.file.path))
    }
}

impl BlockWriter {
    fn start(file: &mut OpenFile, previous: Option<&Block>) -> io::Result<Self> {
        Ok(match file.layout.policy.clone() {
            Some(policy) => BlockWriter::Striped(StripedWriter::start(file, policy, previous)?),
            None => BlockWriter::Replicated(Box::new(ReplicatedWriter::start(file, previous)?)),
        })
    }
}

impl Write for FileWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.check_intact().and_then(|()| self.accept(bytes));
        self.has_failed = outcome.is_err();
        outcome.map_err(|error| self.with_path(error))
    }

    /// Does nothing. Only [`NewFile::finish`] guarantees that bytes are stored.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for FileWriter {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.close().map_err(|error| self.with_path(error))
    }
}

impl NewFile for Encrypting<FileWriter> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        Box::new(self.into_inner()).finish()
    }
}
