//! A file's bytes on their way from or to DataNodes, a few megabytes at a time.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use hdfs_native::file::FileWriter;

use super::Hdfs;
use crate::NewFile;

/// The most that one step writes, so that a large write is not taken for a stalled one.
const MAX_STEP_BYTES: usize = 1 << 20;

pub struct Download {
    packets: BoxStream<'static, hdfs_native::Result<Bytes>>,
    /// What is left of the latest packet.
    unread: Bytes,
    /// What has not been received.
    due: Range<usize>,
    length: usize,
    path: String,
    hdfs: Rc<Hdfs>,
}

impl Download {
    pub fn start(hdfs: Rc<Hdfs>, path: &str, part: Range<u64>) -> io::Result<Self> {
        let file = hdfs.line.call(async || hdfs.client.read(path).await)?;
        let length = file.file_length();
        let within = |offset: u64| offset.min(length as u64) as usize;
        let due = within(part.start)..within(part.end);
        let packets = file.read_range_stream(due.start, due.len()).boxed();
        Ok(Download { packets, unread: Bytes::new(), due, length, path: path.into(), hdfs })
    }

    /// The library tries each copy of a block once. A DataNode may be back, or the block elsewhere.
    fn next_packet(&mut self) -> io::Result<Bytes> {
        let Hdfs { client, line } = &*self.hdfs;
        let mut retries = 0..line.settings.read_retries;
        loop {
            match line.step(self.packets.try_next()) {
                Ok(Some(packet)) => return Ok(packet),
                Ok(None) => return Err(io::Error::other("its blocks end before its length")),
                Err(error) if retries.next().is_none() => return Err(error),
                Err(_) => std::thread::sleep(line.settings.read_pause),
            }
            let file = line.call(async || client.read(&self.path).await)?;
            if file.file_length() != self.length {
                return Err(io::Error::other("it changed while it was being read"));
            }
            self.packets = file.read_range_stream(self.due.start, self.due.len()).boxed();
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !self.due.is_empty() {
            self.unread = self.next_packet()?;
            self.due.start += self.unread.len();
        }
        let part = self.unread.split_to(buffer.len().min(self.unread.len()));
        buffer[..part.len()].copy_from_slice(&part);
        Ok(part.len())
    }
}

pub struct Upload {
    pub writer: FileWriter,
    pub hdfs: Rc<Hdfs>,
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = Bytes::copy_from_slice(&bytes[..bytes.len().min(MAX_STEP_BYTES)]);
        self.hdfs.line.step(self.writer.write_bytes(part))
    }

    /// Only [`NewFile::finish`] promises anything.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.hdfs.line.step(self.writer.close())
    }
}
