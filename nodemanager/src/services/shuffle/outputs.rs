//! Reads a job's map outputs, and refuses any link or foreign file that the job has put in their
//! place.
//!
//! `output/MAP/file.out` holds one partition for each reducer. `file.out.index`, perhaps on another
//! disk, has three numbers for each (offset, raw length, stored length), and then their CRC-32.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use flate2::CrcReader;
use rustix::fs::{CWD, Mode, OFlags, fstat, openat};
use rustix::io::Errno;
use spinnery_conf::accounts;
use spinnery_records::ApplicationId;

use crate::{layout, lock};

const DATA: &str = "file.out";
const INDEX: &str = "file.out.index";
const ENTRY_BYTES: u64 = 24;
const CHECKSUM_BYTES: u64 = 8;
const MAX_PARTITIONS: u64 = 1_000_000;
/// The checksum of a longer index is verified only once, as doing it for each reducer would take
/// quadratic time.
const SHORT_INDEX_BYTES: u64 = 4096;
const MAX_REMEMBERED: usize = 100_000;
const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
const AS_DIRECTORY: OFlags = NO_LINK.union(OFlags::PATH).union(OFlags::DIRECTORY);

/// One job's outputs, on all disks.
pub struct MapOutputs {
    /// The user's directory on each disk. Its parent is the NodeManager's, so no job can replace
    /// it.
    user_directories: Vec<PathBuf>,
    application: ApplicationId,
    /// The account that must own the files, and its uid once that has been looked up. If there is
    /// none, the owner of the user's directory must.
    submitter: Option<(String, OnceLock<u32>)>,
    /// The indexes whose checksum was right, by device, inode and time of their last change.
    verified: Mutex<HashSet<(u64, u64, i64, i64)>>,
}

/// A job's outputs while one request is served. The path to each disk's `output` directory is
/// walked once, and not for every file.
pub struct OpenOutputs {
    outputs: Arc<MapOutputs>,
    /// One entry for each disk, which is filled when its directory is first opened.
    directories: Vec<Option<OutputDirectory>>,
}

struct OutputDirectory {
    directory: OwnedFd,
    /// The uid of the job's user.
    owner: u32,
    /// The directory of the map whose file was opened last.
    last_map: Option<(String, OwnedFd)>,
}

/// A reducer's part of one map's output.
pub struct Partition {
    pub map: String,
    disk: usize,
    pub offset: u64,
    pub raw_length: u64,
    pub stored_length: u64,
}

impl MapOutputs {
    pub fn new(
        local_directories: &[PathBuf],
        user: &str,
        application: ApplicationId,
        checks_submitter: bool,
    ) -> Self {
        let user_directories =
            local_directories.iter().map(|local| layout::user_directory(local, user)).collect();
        let submitter = checks_submitter.then(|| (user.to_owned(), OnceLock::new()));
        MapOutputs { user_directories, application, submitter, verified: Mutex::default() }
    }

    /// The uid that the files below this directory of the user's must have. Under Kerberos it is
    /// the submitter's, as in `SecureIOUtils.openForRead`.
    fn owner(&self, user_directory: &OwnedFd) -> io::Result<u32> {
        let Some((name, known)) = &self.submitter else { return Ok(fstat(user_directory)?.st_uid) };
        let uid = known.get().copied().or_else(|| accounts::uid_of(name));
        let uid = uid.ok_or_else(|| io::Error::other("the job's user has no account here"))?;
        Ok(*known.get_or_init(|| uid))
    }

    /// Verifies an index, and returns its number of partitions.
    fn check_index(&self, index: &File, status: &Metadata) -> io::Result<u64> {
        let count = status.len() / ENTRY_BYTES;
        if status.len() % ENTRY_BYTES != CHECKSUM_BYTES {
            return Err(io::Error::other(format!("{INDEX} is cut short, or is no index")));
        } else if count > MAX_PARTITIONS {
            let message = format!("it has {count} partitions, and the limit is {MAX_PARTITIONS}");
            return Err(io::Error::other(message));
        }
        let stamp = (status.dev(), status.ino(), status.ctime(), status.ctime_nsec());
        if lock(&self.verified).contains(&stamp) {
            return Ok(count);
        }
        let mut entries = CrcReader::new(index.take(count * ENTRY_BYTES));
        io::copy(&mut entries, &mut io::sink())?;
        let mut checksum = [0; CHECKSUM_BYTES as usize];
        index.read_exact_at(&mut checksum, count * ENTRY_BYTES)?;
        if u64::from_be_bytes(checksum) != u64::from(entries.crc().sum()) {
            return Err(io::Error::other(format!("Checksum error reading spill index {INDEX}")));
        }
        let mut verified = lock(&self.verified);
        if status.len() > SHORT_INDEX_BYTES && verified.len() < MAX_REMEMBERED {
            verified.insert(stamp);
        }
        Ok(count)
    }
}

impl OpenOutputs {
    pub fn new(outputs: Arc<MapOutputs>) -> Self {
        let directories = outputs.user_directories.iter().map(|_| None).collect();
        OpenOutputs { outputs, directories }
    }

    pub fn application(&self) -> ApplicationId {
        self.outputs.application
    }

    /// Finds a reducer's partition of a map's output, and opens its data file.
    pub fn partition(&mut self, map: &str, reducer: u32) -> io::Result<(Partition, File)> {
        let (_, index, status) = self.find(map, INDEX)?;
        let count = self.outputs.check_index(&index, &status)?;
        if u64::from(reducer) >= count {
            let message =
                format!("Invalid request: it has {count} partitions, so none for {reducer}");
            return Err(io::Error::other(message));
        }
        let mut entry = [[0; 8]; 3];
        index.read_exact_at(entry.as_flattened_mut(), u64::from(reducer) * ENTRY_BYTES)?;
        let [offset, raw_length, stored_length] = entry.map(u64::from_be_bytes);
        let (disk, file, data) = self.find(map, DATA)?;
        if offset.checked_add(stored_length).is_none_or(|end| end > data.len()) {
            return Err(io::Error::other(format!("{INDEX} points past the end of {DATA}")));
        }
        Ok((Partition { map: map.to_owned(), disk, offset, raw_length, stored_length }, file))
    }

    /// Opens a partition's data file again.
    pub fn reopen(&mut self, partition: &Partition) -> io::Result<File> {
        let (file, _) = self.open(partition.disk, &partition.map, DATA)?;
        self.close_directories();
        Ok(file)
    }

    /// Opens a map's file on the first disk that has it, and also returns that disk's position.
    fn find(&mut self, map: &str, name: &str) -> io::Result<(usize, File, Metadata)> {
        let mut message = format!("Could not find {name} in any local directory");
        for disk in 0..self.directories.len() {
            match self.open(disk, map, name) {
                Ok((file, status)) => return Ok((disk, file, status)),
                Err(error) => match Errno::from_io_error(&error) {
                    Some(Errno::NOENT) => {}
                    Some(Errno::LOOP | Errno::NOTDIR) => {
                        message = format!("the path to {name} leads through a link or a file");
                    }
                    _ => message = format!("cannot read {name}: {error}"),
                },
            }
        }
        Err(io::Error::other(message))
    }

    /// Opens a map's file on one disk, following no link. The NodeManager can read every job's
    /// files, so a link would hand out another's.
    fn open(&mut self, disk: usize, map: &str, name: &str) -> io::Result<(File, Metadata)> {
        let output = match &mut self.directories[disk] {
            Some(output) => output,
            closed => {
                let home =
                    openat(CWD, &self.outputs.user_directories[disk], AS_DIRECTORY, Mode::empty())?;
                let owner = self.outputs.owner(&home)?;
                let enter = |above: OwnedFd, name| openat(above, name, AS_DIRECTORY, Mode::empty());
                let names = ["appcache", &self.outputs.application.to_string(), "output"];
                let directory = names.into_iter().try_fold(home, enter)?;
                closed.insert(OutputDirectory { directory, owner, last_map: None })
            }
        };
        let (_, directory) = match output.last_map.take() {
            Some(last) if last.0 == map => output.last_map.insert(last),
            _ => {
                let directory = openat(&output.directory, map, AS_DIRECTORY, Mode::empty())?;
                output.last_map.insert((map.to_owned(), directory))
            }
        };
        // Opening a pipe would otherwise wait for a writer.
        let file = File::from(openat(directory, name, NO_LINK | OFlags::NONBLOCK, Mode::empty())?);
        let status = file.metadata()?;
        if !status.is_file() || status.nlink() != 1 {
            return Err(io::Error::other("it is not a plain file with one name"));
        } else if status.uid() != output.owner {
            return Err(io::Error::other("its owner is not the job's user"));
        }
        Ok((file, status))
    }

    /// Closes the directories, so that a slow transfer does not hold a descriptor for each disk.
    pub fn close_directories(&mut self) {
        self.directories.fill_with(|| None);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;
    use std::path::Path;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::transfer::Transfer;
    use super::*;

    const JOB: ApplicationId = ApplicationId { cluster_timestamp: 1, number: 1 };

    /// One map's output, with its index on the second of two disks.
    fn write(root: &Path, partitions: &[Vec<u8>]) -> (Arc<MapOutputs>, [PathBuf; 2]) {
        let disks = ["a", "b"].map(|disk| root.join(disk));
        let [data, index] = [(0, DATA), (1, INDEX)].map(|(disk, name)| {
            let directory = layout::application_directory(&disks[disk], "al", JOB).join("output/m");
            fs::create_dir_all(&directory).unwrap();
            directory.join(name)
        });
        let mut entries = Vec::new();
        let mut offset = 0;
        for length in partitions.iter().map(|partition| partition.len() as u64) {
            entries.extend([offset, 7, length].map(u64::to_be_bytes).concat());
            offset += length;
        }
        let mut crc = flate2::Crc::new();
        crc.update(&entries);
        entries.extend(u64::from(crc.sum()).to_be_bytes());
        fs::write(&data, partitions.concat()).unwrap();
        fs::write(&index, entries).unwrap();
        (Arc::new(MapOutputs::new(&disks, "al", JOB, false)), [data, index])
    }

    fn plan(outputs: &Arc<MapOutputs>, reducer: u32) -> io::Result<Transfer> {
        Transfer::plan(OpenOutputs::new(Arc::clone(outputs)), &["m".into(), "m".into()], reducer)
    }

    /// The bytes that arrive, and whether the transfer came to its end.
    fn receive(mut transfer: Transfer) -> (Vec<u8>, bool) {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let sender = std::thread::spawn(move || transfer.send_to(ours.as_fd()).is_ok());
        let mut body = Vec::new();
        theirs.read_to_end(&mut body).unwrap();
        (body, sender.join().unwrap())
    }

    #[test]
    fn partitions_come_in_order_whether_they_are_read_ahead_or_not() {
        let root = tempfile::tempdir().unwrap();
        // The first of the two fits in what is read ahead.
        let large = Vec::from_iter((0..200_000).map(|index| (index % 251) as u8));
        let (outputs, _) =
            write(root.path(), &[b"before".to_vec(), large.clone(), b"after".to_vec()]);
        let expected = [&b"\x01m\x8d\x03\x0d\x40\x07\x01"[..], &large].concat();
        assert!(receive(plan(&outputs, 1).unwrap()) == (expected.repeat(2), true));
    }

    #[test]
    fn chunks_for_tls_have_the_same_bytes() {
        let root = tempfile::tempdir().unwrap();
        let large = Vec::from_iter((0..700_000).map(|index| (index % 251) as u8));
        let (outputs, _) = write(root.path(), &[b"before".to_vec(), large]);
        let mut transfer = plan(&outputs, 1).unwrap();
        let chunks = Vec::from_iter(std::iter::from_fn(|| transfer.next_chunk().unwrap()));
        assert!(receive(plan(&outputs, 1).unwrap()) == (chunks.concat(), true));
    }

    #[test]
    fn under_kerberos_only_the_submitters_files_are_served() {
        let own = accounts::name_of(rustix::process::geteuid().as_raw()).unwrap();
        let root = tempfile::tempdir().unwrap();
        let (outputs, _) = write(root.path(), &[b"data".to_vec()]);
        let as_submitter = |name: &str| {
            let outputs = MapOutputs {
                user_directories: outputs.user_directories.clone(),
                ..MapOutputs::new(&[], name, JOB, true)
            };
            plan(&Arc::new(outputs), 0).map(drop).map_err(|error| error.to_string())
        };
        assert_eq!(as_submitter(&own), Ok(()));
        assert!(as_submitter("daemon").unwrap_err().contains("its owner is not"));
        assert!(as_submitter("not-here").unwrap_err().contains("no account"));
    }

    #[test]
    fn a_file_that_shrinks_during_a_transfer_ends_it() {
        let root = tempfile::tempdir().unwrap();
        let (outputs, [data, _]) = write(root.path(), &[vec![0; 1 << 20]]);
        let transfer = plan(&outputs, 0).unwrap();
        fs::write(data, "a").unwrap();
        assert_eq!(receive(transfer), (b"\x01m\x8d\x10\x00\x00\x07\x00a".to_vec(), false));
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
            let transfer = plan(&outputs, reducer as u32).unwrap();
            prop_assert_eq!(transfer.length(), 2 * expected.len() as u64);
            prop_assert_eq!(receive(transfer), (expected.repeat(2), true));
            prop_assert!(plan(&outputs, partitions.len() as u32).is_err());

            let mut bytes = fs::read(&index).unwrap();
            let at = damaged.index(bytes.len());
            if is_cut { bytes.truncate(at) } else { bytes[at] ^= 1 }
            fs::write(&index, bytes).unwrap();
            prop_assert!(plan(&outputs, reducer as u32).is_err());
        }
    }
}
