//! An input file's text, with the means to turn an offset in it into a line number for messages.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use spinnery_conf::{Lines, Origin, Problem};

/// The name and text of a scenario or a trace.
pub struct SourceFile {
    pub name: Arc<str>,
    pub text: String,
    lines: Lines,
}

impl SourceFile {
    pub fn new(name: &str, mut text: String) -> Self {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        SourceFile { name: name.into(), lines: Lines::of(&text), text }
    }

    pub fn read(path: &Path, limit_mib: u64) -> Result<Self, Problem> {
        let name = path.display().to_string();
        let read = || {
            let mut bytes = Vec::new();
            let limit = limit_mib << 20;
            let file = File::open(path)?;
            if file.metadata()?.len() > limit
                || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit
            {
                return Err(io::Error::other(format!("it is over {limit_mib} MiB")));
            }
            Ok(bytes)
        };
        let bytes = read().map_err(|cause: io::Error| {
            Problem::error(&Origin::file(&name), format!("cannot be read: {cause}"))
        })?;
        String::from_utf8(bytes).map(|text| SourceFile::new(&name, text)).map_err(|error| {
            let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = before.iter().filter(|&&byte| byte == b'\n').count() as u32 + 1;
            let origin = Origin { file: name.as_str().into(), line: Some(line) };
            Problem::error(&origin, "is not UTF-8 text; save it as that")
        })
    }

    /// The origin of a problem with the file as a whole.
    pub fn file_origin(&self) -> Origin {
        Origin { file: self.name.clone(), line: None }
    }

    pub fn at(&self, offset: usize) -> Origin {
        Origin { file: self.name.clone(), line: Some(self.lines.at(offset)) }
    }

    /// The origin of the start of `part`, which must be a slice of the text.
    pub fn origin_of(&self, part: &str) -> Origin {
        self.at(part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr()))
    }
}
