//! What the `localization/archives` compatibility suite cannot compare with Apache's NodeManager:
//! the causes of failures, archives too large to commit, and damaged ones.

use std::fs;
use std::io::{self, Cursor, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::{Dialect, Format, Unzip, gunzip, untar};
use crate::localize::copy::{Limits, LocalCopy};

const SAMPLES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../compat-tests/suites/localization/archives/samples");
const LIMITS: Limits = Limits { bytes: 4 << 20, entries: 100_000 };

fn sample(name: &str) -> Vec<u8> {
    fs::read(Path::new(SAMPLES).join(name)).unwrap()
}

/// The archive's files are in `out`, in the returned directory.
fn unpack_within(limits: Limits, name: &str, archive: &[u8]) -> io::Result<TempDir> {
    let scratch = tempfile::tempdir()?;
    let mut copy = LocalCopy::new(scratch.path(), false, limits);
    let into = Path::new("out");
    let unzip = |dialect| Unzip { dialect, time_zone: TimeZone::UTC, is_wanted: &|_| true };
    match Format::of(name).unwrap() {
        Format::Tar => untar(archive, &mut copy, into)?,
        Format::GzippedTar => untar(gunzip(archive)?, &mut copy, into)?,
        Format::Zip => unzip(Dialect::Zip).run(archive, &mut copy, into)?,
        Format::Jar => unzip(Dialect::Jar).run(archive, &mut copy, into)?,
    }
    Ok(scratch)
}

fn unpack(name: &str, archive: &[u8]) -> io::Result<TempDir> {
    unpack_within(LIMITS, name, archive)
}

fn decompressed(name: &str) -> Vec<u8> {
    let mut tar = Vec::new();
    io::copy(&mut gunzip(sample(name).as_slice()).unwrap(), &mut tar).unwrap();
    tar
}

fn tar_of(kind: tar::EntryType) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(0);
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_data(&mut header, "dev/null", io::empty()).unwrap();
    builder.into_inner().unwrap()
}

#[test]
fn a_refusal_names_its_cause() {
    let mut flipped = sample("info-zip-stored.zip");
    let digit = flipped.windows(4).position(|bytes| bytes == b"150\n").unwrap();
    flipped[digit] ^= 1;
    let refusals = [
        ("a.zip", sample("7-zip-lzma.zip"), "\"bin/tool\": its compression method, 14 (LZMA)"),
        ("a.zip", sample("info-zip-encrypted.zip"), "\"bin/tool\": it is encrypted"),
        ("a.zip", sample("cut-short.zip"), "cut short"),
        ("a.zip", sample("windows-same-names.zip"), "both be unpacked as \"caf?\""),
        ("a.zip", flipped, "\"bin/tool\": it is damaged"),
        ("a.zip", sample("git.tar.gz"), "not a zip"),
        ("a.jar", sample("windows-code-page.jar"), "not UTF-8"),
        ("a.jar", sample("executable.jar"), "does not start with a zip entry"),
        ("a.tar", sample("git.tar.gz"), "does not look like a tar"),
        ("a.tar", Vec::new(), "does not look like a tar"),
        ("a.tgz", sample("gnu-tar-v7.tar"), "not in gzip format"),
        ("a.tar", tar_of(tar::EntryType::Char), "\"dev/null\": it is a device"),
    ];
    for (name, archive, cause) in refusals {
        let message = unpack(name, &archive).unwrap_err().to_string();
        assert!(message.contains(cause), "{message:?} lacks {cause:?}");
    }
}

#[test]
fn holes_take_no_room_but_count_against_the_limit() {
    for format in ["gnu", "pax-0.0", "pax-0.1", "pax-1.0", "bsdtar"] {
        let archive = sample(&format!("sparse-{format}.tgz"));
        let scratch = unpack("a.tgz", &archive).unwrap();
        let table = fs::metadata(scratch.path().join("out/table")).unwrap();
        assert_eq!(table.len(), 3_145_731, "{format}");
        assert!(table.blocks() * 512 < table.len() / 2, "{format}");

        let refusal = unpack_within(Limits { bytes: 2 << 20, ..LIMITS }, "a.tgz", &archive);
        assert!(refusal.unwrap_err().to_string().contains("max-resource-size-mb"), "{format}");
    }
}

#[test]
fn what_is_skipped_has_a_limit_too() {
    let mut padded = sample("gnu-tar-v7.tar");
    padded.resize(5 << 20, 0);
    assert!(unpack("a.tar", &padded).unwrap_err().to_string().contains("max-resource-size-mb"));
}

/// macOS writes no Zip64 records, so its count of entries starts again after 65,535.
#[test]
fn entries_that_the_central_directory_does_not_count_are_unpacked() {
    let mut archive = sample("python-bzip2.zip");
    let counts = archive.len() - 14;
    archive[counts..counts + 4].copy_from_slice(&[1, 0, 1, 0]);
    let scratch = unpack("a.zip", &archive).unwrap();
    assert_eq!(fs::read_dir(scratch.path().join("out")).unwrap().count(), 2);
}

#[test]
fn no_zip_that_is_cut_before_its_central_directory_is_accepted() {
    for name in ["python-pipe.zip", "python-pipe-stored.zip", "python-bzip2.zip"] {
        let archive = sample(name);
        let directory = archive.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
        for length in 0..directory {
            assert!(unpack(name, &archive[..length]).is_err(), "{name} at {length}");
        }
    }
}

fn repair_checksums(tar: &mut [u8]) {
    for block in tar.as_chunks_mut::<512>().0 {
        if block[257..].starts_with(b"ustar") {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            *block = *header.as_bytes();
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 256, ..Default::default() })]

    #[test]
    fn a_damaged_sample_causes_no_panic_and_stays_in_its_directory(
        choice: Index,
        changes in prop::collection::vec(any::<(Index, u8)>(), 1..6),
    ) {
        let mut names: Vec<_> = fs::read_dir(SAMPLES)?.map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        let name = choice.get(&names).to_str().unwrap();
        let is_tar = matches!(Format::of(name), Some(Format::Tar | Format::GzippedTar));
        let mut archive = if name.ends_with("gz") { decompressed(name) } else { sample(name) };
        // Most of a tar is padding, where a change tests nothing.
        let used: Vec<_> = (0..archive.len().min(4096)).filter(|&at| !is_tar || archive[at] != 0).collect();
        for (position, byte) in changes {
            archive[*position.get(&used)] = byte;
        }
        if is_tar {
            repair_checksums(&mut archive);
        }
        if let Ok(scratch) = unpack(if is_tar { "a.tar" } else { name }, &archive) {
            prop_assert_eq!(fs::read_dir(scratch.path())?.count(), 1);
        }
    }

    #[test]
    fn a_zip_from_another_writer_is_unpacked_whole(
        pieces in prop::collection::vec(prop::sample::select(
            vec![b"PK\x07\x08".to_vec(), b"PK\x03\x04".to_vec(), vec![0; 11], vec![b'x'; 21_845]]
        ), 0..8),
        is_stored: bool,
        is_streamed: bool,
        is_zip64: bool,
    ) {
        let content = pieces.concat();
        let method = if is_stored { zip::CompressionMethod::Stored } else { zip::CompressionMethod::Deflated };
        let options = zip::write::SimpleFileOptions::default().compression_method(method).large_file(is_zip64);
        let mut archive = Vec::new();
        if is_streamed {
            write_twice(zip::ZipWriter::new_stream(&mut archive), options, &content)?;
        } else {
            write_twice(zip::ZipWriter::new(Cursor::new(&mut archive)), options, &content)?;
        }
        let scratch = unpack("a.zip", &archive)?;
        for name in ["out/first", "out/second"] {
            prop_assert!(fs::read(scratch.path().join(name))? == content);
        }
    }
}

fn write_twice(
    mut writer: zip::ZipWriter<impl Write + io::Seek>,
    options: zip::write::SimpleFileOptions,
    content: &[u8],
) -> io::Result<()> {
    for name in ["first", "second"] {
        writer.start_file(name, options)?;
        writer.write_all(content)?;
    }
    Ok(writer.finish().map(drop)?)
}
