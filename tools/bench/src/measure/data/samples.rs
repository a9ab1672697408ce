//! Generated sample files, which are the same on every run.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

const VOCABULARY: usize = 1000;
const FILES_PER_DIRECTORY: usize = 15;
const DIRECTORIES_PER_PACKAGE: usize = 20;
/// Sizes are spread evenly between these on a logarithmic scale, so the mean is 7.5 KB.
const SMALLEST_FILE: f64 = 200.0;
const LARGEST_FILE: f64 = 40_000.0;

/// Lines of words, which compress as source code and logs roughly do.
pub fn text(bytes: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(4);
    let word = |_| String::from_iter((0..rng.usize(2..12)).map(|_| rng.lowercase()));
    let words = Vec::from_iter((0..VOCABULARY).map(word));
    let mut text = Vec::with_capacity(bytes + 16);
    while text.len() < bytes {
        // Early words are the common ones.
        let commonest = rng.usize(1..=VOCABULARY);
        text.extend(words[rng.usize(..commonest)].as_bytes());
        text.push(if rng.u8(..12) == 0 { b'\n' } else { b' ' });
    }
    text.truncate(bytes);
    text
}

/// Writes a .tar.gz that is laid out as a packed Python environment is.
pub fn write_environment(out: impl Write, files: usize) -> io::Result<()> {
    let text = text(4 << 20);
    let mut rng = fastrand::Rng::with_seed(5);
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::fast()));
    for file in 0..files {
        let directory = file / FILES_PER_DIRECTORY;
        let package = directory / DIRECTORIES_PER_PACKAGE;
        let path =
            format!("lib/python3/site-packages/package{package}/part{directory}/module{file}.py");
        let size = (SMALLEST_FILE * (LARGEST_FILE / SMALLEST_FILE).powf(rng.f64())) as usize;
        let start = rng.usize(..text.len() - size);
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(size as u64);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(1_700_000_000);
        archive.append_data(&mut header, path, &text[start..start + size])?;
    }
    archive.into_inner()?.finish()?.flush()
}
