//! Reading a job's map outputs, and nothing that the job has put in their place.
//!
//! `output/MAP/file.out` holds one partition for each reducer. `file.out.index`, perhaps on another
//! disk, has three numbers for each (offset, raw length, stored length), and then their CRC-32.

use std::collections::{HashSet, VecDeque};
use std::fs::{File, Metadata};
use std::io::{self, Chain, Cursor, Read, Seek, SeekFrom, Take};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use flate2::CrcReader;
use rustix::fs::{CWD, Mode, OFlags, fstat, openat};
use rustix::io::Errno;
use spinnery_protocol::security::{write_bytes, write_length};
use spinnery_records::ApplicationId;

use crate::{layout, lock};

const DATA: &str = "file.out";
const INDEX: &str = "file.out.index";
const ENTRY_BYTES: u64 = 24;
const CHECKSUM_BYTES: u64 = 8;
const MAX_PARTITIONS: u64 = 1_000_000;
/// A longer index is summed once, as summing it for each reducer would take quadratic time.
const SHORT_INDEX_BYTES: u64 = 4096;
const MAX_REMEMBERED: usize = 100_000;

/// One job's outputs, on all disks.
pub struct MapOutputs {
    /// The user's folder on each. It stands in the NodeManager's, so no job can replace it.
    homes: Vec<PathBuf>,
    application: String,
    /// The indexes whose checksum was right, by device, inode and time of their last change.
    summed: Mutex<HashSet<(u64, u64, i64, i64)>>,
}

/// A reducer's part of one map's output.
struct Partition {
    map: String,
    disk: usize,
    offset: u64,
    raw_length: u64,
    stored_length: u64,
}

impl MapOutputs {
    pub fn new(local_folders: &[PathBuf], user: &str, application: ApplicationId) -> Self {
        let homes = local_folders.iter().map(|local| layout::user_folder(local, user)).collect();
        MapOutputs { homes, application: application.to_string(), summed: Mutex::default() }
    }

    fn partition(&self, map: &str, reducer: u32) -> io::Result<Partition> {
        let (_, index, about) = self.find(map, INDEX)?;
        let count = self.check_index(&index, &about)?;
        if u64::from(reducer) >= count {
            let words =
                format!("Invalid request: it has {count} partitions, so none for {reducer}");
            return Err(io::Error::other(words));
        }
        let mut entry = [[0; 8]; 3];
        index.read_exact_at(entry.as_flattened_mut(), u64::from(reducer) * ENTRY_BYTES)?;
        let [offset, raw_length, stored_length] = entry.map(u64::from_be_bytes);
        let (disk, _, data) = self.find(map, DATA)?;
        if offset.checked_add(stored_length).is_none_or(|end| end > data.len()) {
            return Err(io::Error::other(format!("{INDEX} points past the end of {DATA}")));
        }
        Ok(Partition { map: map.to_owned(), disk, offset, raw_length, stored_length })
    }

    /// How many partitions a sound index has.
    fn check_index(&self, index: &File, about: &Metadata) -> io::Result<u64> {
        let count = about.len() / ENTRY_BYTES;
        if about.len() % ENTRY_BYTES != CHECKSUM_BYTES {
            return Err(io::Error::other(format!("{INDEX} is cut short, or is no index")));
        } else if count > MAX_PARTITIONS {
            let words = format!("it has {count} partitions, and the limit is {MAX_PARTITIONS}");
            return Err(io::Error::other(words));
        }
        let stamp = (about.dev(), about.ino(), about.ctime(), about.ctime_nsec());
        if lock(&self.summed).contains(&stamp) {
            return Ok(count);
        }
        let mut entries = CrcReader::new(index.take(count * ENTRY_BYTES));
        io::copy(&mut entries, &mut io::sink())?;
        let mut checksum = [0; CHECKSUM_BYTES as usize];
        index.read_exact_at(&mut checksum, count * ENTRY_BYTES)?;
        if u64::from_be_bytes(checksum) != u64::from(entries.crc().sum()) {
            return Err(io::Error::other(format!("Checksum error reading spill index {INDEX}")));
        }
        let mut summed = lock(&self.summed);
        if about.len() > SHORT_INDEX_BYTES && summed.len() < MAX_REMEMBERED {
            summed.insert(stamp);
        }
        Ok(count)
    }

    fn find(&self, map: &str, name: &str) -> io::Result<(usize, File, Metadata)> {
        let mut words = format!("Could not find {name} in any local folder");
        for (disk, home) in self.homes.iter().enumerate() {
            match self.open(home, map, name) {
                Ok((file, about)) => return Ok((disk, file, about)),
                Err(error) => match Errno::from_io_error(&error) {
                    Some(Errno::NOENT) => {}
                    Some(Errno::LOOP | Errno::NOTDIR) => {
                        words = format!("the way to {name} leads through a link or a file");
                    }
                    _ => words = format!("cannot read {name}: {error}"),
                },
            }
        }
        Err(io::Error::other(words))
    }

    /// The NodeManager can read every job's files, so a link would hand out another's.
    fn open(&self, home: &Path, map: &str, name: &str) -> io::Result<(File, Metadata)> {
        let no_link = OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let as_folder = no_link | OFlags::PATH | OFlags::DIRECTORY;
        let home = openat(CWD, home, as_folder, Mode::empty())?;
        let owner = fstat(&home)?.st_uid;
        let enter = |above: OwnedFd, name| openat(above, name, as_folder, Mode::empty());
        let folder =
            ["appcache", &self.application, "output", map].into_iter().try_fold(home, enter)?;
        // Opening a pipe would otherwise wait for a writer.
        let file = File::from(openat(folder, name, no_link | OFlags::NONBLOCK, Mode::empty())?);
        let about = file.metadata()?;
        if !about.is_file() || about.nlink() != 1 {
            return Err(io::Error::other("it is not a plain file with one name"));
        } else if about.uid() != owner {
            return Err(io::Error::other("its owner is not the job's user"));
        }
        Ok((file, about))
    }
}

/// The body of an answer: each partition behind its header. One file is open at a time.
pub struct Transfer {
    outputs: Arc<MapOutputs>,
    reducer: u32,
    waiting: VecDeque<Partition>,
    current: Option<Chain<Cursor<Vec<u8>>, Take<File>>>,
    remaining: u64,
}

impl Transfer {
    /// Looks at every file first: once the answer has begun, nothing can explain a failure.
    pub fn plan(outputs: Arc<MapOutputs>, maps: Vec<String>, reducer: u32) -> io::Result<Self> {
        let partition = |map: String| {
            outputs.partition(&map, reducer).map_err(|error| {
                let job = &outputs.application;
                io::Error::other(format!("cannot serve the output of {map} in {job}: {error}"))
            })
        };
        let waiting: VecDeque<_> = maps.into_iter().map(partition).collect::<Result<_, _>>()?;
        let lengths = waiting.iter().map(|it| header(it, reducer).len() as u64 + it.stored_length);
        let remaining = lengths.fold(0, u64::saturating_add);
        Ok(Transfer { outputs, reducer, waiting, current: None, remaining })
    }

    pub fn remaining(&self) -> u64 {
        self.remaining
    }
}

impl Read for Transfer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(current) = &mut self.current {
                let count = current.read(buffer)?;
                // A file that has shrunk ends the transfer, or the next would pass for its rest.
                if count > 0 || buffer.is_empty() || current.get_ref().1.limit() > 0 {
                    self.remaining -= count as u64;
                    return Ok(count);
                }
            }
            let Some(next) = self.waiting.pop_front() else { return Ok(0) };
            let (mut file, _) =
                self.outputs.open(&self.outputs.homes[next.disk], &next.map, DATA)?;
            file.seek(SeekFrom::Start(next.offset))?;
            let header = Cursor::new(header(&next, self.reducer));
            self.current = Some(header.chain(file.take(next.stored_length)));
        }
    }
}

/// A `ShuffleHeader`.
fn header(partition: &Partition, reducer: u32) -> Vec<u8> {
    let mut header = Vec::new();
    write_bytes(&mut header, partition.map.as_bytes());
    for number in [partition.stored_length, partition.raw_length, reducer.into()] {
        write_length(&mut header, number as usize);
    }
    header
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const JOB: ApplicationId = ApplicationId { cluster_timestamp: 1, number: 1 };

    /// One map's output, with its index on the second of two disks.
    fn write(root: &Path, partitions: &[Vec<u8>]) -> (Arc<MapOutputs>, [PathBuf; 2]) {
        let disks = ["a", "b"].map(|disk| root.join(disk));
        let [data, index] = [(0, DATA), (1, INDEX)].map(|(disk, name)| {
            let folder = layout::application_folder(&disks[disk], "al", JOB).join("output/m");
            fs::create_dir_all(&folder).unwrap();
            folder.join(name)
        });
        let (mut entries, mut offset) = (Vec::new(), 0);
        for length in partitions.iter().map(|it| it.len() as u64) {
            entries.extend([offset, 7, length].map(u64::to_be_bytes).concat());
            offset += length;
        }
        let mut crc = flate2::Crc::new();
        crc.update(&entries);
        entries.extend(u64::from(crc.sum()).to_be_bytes());
        fs::write(&data, partitions.concat()).unwrap();
        fs::write(&index, entries).unwrap();
        (Arc::new(MapOutputs::new(&disks, "al", JOB)), [data, index])
    }

    fn plan(outputs: &Arc<MapOutputs>, reducer: u32) -> io::Result<Transfer> {
        Transfer::plan(Arc::clone(outputs), vec!["m".into(); 2], reducer)
    }

    #[test]
    fn a_file_that_shrinks_during_a_transfer_ends_it() {
        let root = tempfile::tempdir().unwrap();
        let (outputs, [data, _]) = write(root.path(), &[b"abc".to_vec()]);
        let (mut transfer, mut body) = (plan(&outputs, 0).unwrap(), Vec::new());
        fs::write(data, "a").unwrap();
        transfer.read_to_end(&mut body).unwrap();
        assert_eq!((&body[..], transfer.remaining()), (&b"\x01m\x03\x07\x00a"[..], 10));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..Default::default() })]

        #[test]
        fn each_partition_is_served_until_its_index_is_damaged(
            partitions in vec(vec(any::<u8>(), 0..100), 1..100),
            reducer: prop::sample::Index,
            damaged: prop::sample::Index,
            is_cut: bool,
        ) {
            let root = tempfile::tempdir().unwrap();
            let (outputs, [_, index]) = write(root.path(), &partitions);
            let reducer = reducer.index(partitions.len());
            let wanted = &partitions[reducer];
            let expected = [&[1, b'm', wanted.len() as u8, 7, reducer as u8], &wanted[..]].concat();
            let (mut transfer, mut body) = (plan(&outputs, reducer as u32).unwrap(), Vec::new());
            prop_assert_eq!(transfer.remaining(), 2 * expected.len() as u64);
            transfer.read_to_end(&mut body).unwrap();
            prop_assert_eq!(body, expected.repeat(2));
            prop_assert!(plan(&outputs, partitions.len() as u32).is_err());

            let mut bytes = fs::read(&index).unwrap();
            let at = damaged.index(bytes.len());
            if is_cut { bytes.truncate(at) } else { bytes[at] ^= 1 }
            fs::write(&index, bytes).unwrap();
            prop_assert!(plan(&outputs, reducer as u32).is_err());
        }
    }
}
