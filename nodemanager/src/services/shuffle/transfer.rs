//! Sends a reducer its partitions, each behind its header.
//!
//! A large partition goes from the page cache to the socket with `sendfile`. Small ones are read
//! while the transfer is planned, since their files are open then, and go out in one write. Under
//! TLS every byte must pass through this process, so large partitions are read in chunks.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Cursor};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;

use bytes::Buf;
use rustix::net::SendFlags;
use spinnery_protocol::security::{write_bytes, write_length};

use super::outputs::{OpenOutputs, Partition};

/// The most of its partitions that one transfer keeps in memory.
const MAX_READ_AHEAD_BYTES: u64 = 256 * 1024;
const CHUNK_BYTES: u64 = 256 * 1024;

/// One response that is being sent. It has one data file open at a time.
pub struct Transfer {
    outputs: OpenOutputs,
    pieces: VecDeque<Piece>,
    length: u64,
}

enum Piece {
    Bytes(Cursor<Vec<u8>>),
    /// What is left of a partition, and its file once that has been opened.
    Partition(Partition, Option<File>),
}

impl Transfer {
    /// Checks every file, and lays the body out. That comes first because nothing can report a
    /// failure once the response has begun.
    pub fn plan(mut outputs: OpenOutputs, maps: &[String], reducer: u32) -> io::Result<Self> {
        let mut pieces = VecDeque::new();
        let mut bytes = Vec::new();
        let mut length = 0u64;
        let mut read_ahead = 0;
        for map in maps {
            let job = outputs.application();
            let explain = |error| {
                io::Error::other(format!("cannot serve the output of {map} in {job}: {error}"))
            };
            let (partition, file) = outputs.partition(map, reducer).map_err(explain)?;
            let header_start = bytes.len();
            write_header(&mut bytes, &partition, reducer);
            let start = bytes.len();
            length = length.saturating_add((start - header_start) as u64 + partition.stored_length);
            if partition.stored_length <= MAX_READ_AHEAD_BYTES - read_ahead {
                read_ahead += partition.stored_length;
                bytes.resize(start + partition.stored_length as usize, 0);
                file.read_exact_at(&mut bytes[start..], partition.offset).map_err(explain)?;
            } else {
                pieces.push_back(Piece::Bytes(Cursor::new(std::mem::take(&mut bytes))));
                pieces.push_back(Piece::Partition(partition, None));
            }
        }
        pieces.push_back(Piece::Bytes(Cursor::new(bytes)));
        outputs.close_directories();
        Ok(Transfer { outputs, pieces, length })
    }

    /// The length of the body.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Has `head` go out before the body.
    pub fn put_first(&mut self, head: Vec<u8>) {
        self.pieces.push_front(Piece::Bytes(Cursor::new(head)));
    }

    /// Takes the next bytes of the response, unless it is complete. This may wait for the disk.
    pub fn next_chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        let (mut partition, file) = match self.pieces.pop_front() {
            None => return Ok(None),
            Some(Piece::Bytes(bytes)) => return Ok(Some(bytes.into_inner())),
            Some(Piece::Partition(partition, file)) => (partition, file),
        };
        let file = file.map_or_else(|| self.outputs.reopen(&partition), Ok)?;
        let length = partition.stored_length.min(CHUNK_BYTES);
        let mut chunk = vec![0; length as usize];
        file.read_exact_at(&mut chunk, partition.offset).map_err(|error| {
            io::Error::other(format!("cannot read the output of {}: {error}", partition.map))
        })?;
        partition.offset += length;
        partition.stored_length -= length;
        if partition.stored_length > 0 {
            self.pieces.push_front(Piece::Partition(partition, Some(file)));
        }
        Ok(Some(chunk))
    }

    /// Sends all that is left. After a `WouldBlock` the next call goes on from there.
    pub fn send_to(&mut self, socket: BorrowedFd) -> io::Result<()> {
        while let Some(piece) = self.pieces.front_mut() {
            match piece {
                Piece::Bytes(bytes) => {
                    while bytes.has_remaining() {
                        bytes.advance(rustix::net::send(
                            socket,
                            bytes.chunk(),
                            SendFlags::NOSIGNAL,
                        )?);
                    }
                }
                Piece::Partition(partition, file) => {
                    let file = match file {
                        Some(file) => file,
                        None => file.insert(self.outputs.reopen(partition)?),
                    };
                    send_partition(socket, file, partition)?;
                }
            }
            self.pieces.pop_front();
        }
        Ok(())
    }
}

fn send_partition(socket: BorrowedFd, file: &File, rest: &mut Partition) -> io::Result<()> {
    while rest.stored_length > 0 {
        let count = rest.stored_length.min(1 << 30) as usize;
        match rustix::fs::sendfile(socket, file, Some(&mut rest.offset), count)? {
            // To go on would pass the next partition off as the rest of this one.
            0 => return Err(io::Error::other(format!("the output of {} has shrunk", rest.map))),
            sent => rest.stored_length -= sent as u64,
        }
    }
    Ok(())
}

/// Writes Hadoop's `ShuffleHeader`.
fn write_header(bytes: &mut Vec<u8>, partition: &Partition, reducer: u32) {
    write_bytes(bytes, partition.map.as_bytes());
    for number in [partition.stored_length, partition.raw_length, reducer.into()] {
        write_length(bytes, number as usize);
    }
}
