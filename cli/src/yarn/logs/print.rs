//! Prints the contents of logs, byte for byte unless the output is a terminal.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Write};
use std::path::PathBuf;

use serde_json::json;
use spinnery_records::ContainerId;

use super::LogFile;
use super::listing::heading;
use super::nodes::{ContainerLocation, NodeLogClient};
use super::selection::{ByteRange, Selection, file_name_of};
use crate::terminal::{EscapingWriter, escape_json, escape_to_one_line};
use crate::yarn::output::OutputError;
use crate::yarn::{Output, java};

const CHUNK_BYTES: usize = 64 * 1024;

/// A writer of log contents, as Hadoop's text or as JSON lines, to standard output or to files.
pub struct Printer {
    is_json: bool,
    out: Box<dyn Write>,
    /// The directory of `-out`, in which each container gets a file.
    directory: Option<PathBuf>,
    opened_files: HashSet<PathBuf>,
    /// Under `-follow`, the file whose output was printed last.
    last_file: Option<(ContainerId, String)>,
}

impl Printer {
    pub fn new(output: Output, directory: Option<PathBuf>) -> Self {
        let stdout = BufWriter::new(io::stdout().lock());
        let out: Box<dyn Write> = if io::stdout().is_terminal() {
            Box::new(EscapingWriter::new(stdout))
        } else {
            Box::new(stdout)
        };
        Printer {
            is_json: output.json,
            out,
            directory,
            opened_files: HashSet::new(),
            last_file: None,
        }
    }

    pub fn print_from_node(
        &mut self,
        nodes: &NodeLogClient,
        location: &ContainerLocation,
        log: &LogFile,
        selection: &Selection,
    ) -> anyhow::Result<()> {
        if self.is_json {
            let (length, body) = nodes.content(location, &log.name, selection.size)?;
            let ByteRange { mut start, bytes } = selection.range_of(length);
            return self.copy(log, &mut body.take(bytes), &mut start);
        }
        let mut body = nodes.open_with_header(location, &log.name, selection.size)?;
        self.switch_output_file(log)?;
        self.copy(log, &mut body, &mut 0)?;
        Ok(self.write_framing("\n")?)
    }

    pub fn print_uploaded(
        &mut self,
        log: &LogFile,
        content: &mut dyn Read,
        range: ByteRange,
    ) -> anyhow::Result<()> {
        self.switch_output_file(log)?;
        let heading = escape_to_one_line(heading(log));
        let name = escape_to_one_line(&log.name);
        let rule = "=".repeat(java::length(&heading));
        let LogFile { modified, bytes, .. } = log;
        self.write_framing(&format!(
            "{heading}\nLogAggregationType: AGGREGATED\n{rule}\nLogType:{name}\n\
             LogLastModifiedTime:{modified}\nLogLength:{bytes}\nLogContents:\n"
        ))?;
        let mut offset = io::copy(&mut content.take(range.start), &mut io::sink())?;
        self.copy(log, &mut content.take(range.bytes), &mut offset)?;
        let end = format!("End of LogType:{name}");
        Ok(self.write_framing(&format!("\n{end}\n{}\n\n", "*".repeat(java::length(&end) + 50)))?)
    }

    /// Prints the file's name if the previous output came from another file, as `tail` does.
    pub fn print_file_header(&mut self, log: &LogFile) -> Result<(), OutputError> {
        let file = (log.container, log.name.clone());
        let gap = match self.last_file.replace(file.clone()) {
            Some(last_file) if last_file == file => return Ok(()),
            Some(_) => "\n",
            None => "",
        };
        self.write_framing(&format!(
            "{gap}==> {}/{} <==\n",
            log.container,
            escape_to_one_line(&log.name)
        ))
    }

    /// Copies `content` to the output. Advances `offset` past what was printed, even if the rest
    /// cannot be read.
    pub fn copy(
        &mut self,
        log: &LogFile,
        content: &mut dyn Read,
        offset: &mut u64,
    ) -> anyhow::Result<()> {
        let mut content = BufReader::with_capacity(CHUNK_BYTES, content);
        let mut piece = Vec::new();
        while let buffered @ [_, ..] = content.fill_buf()? {
            piece.clear();
            if self.is_json {
                read_line(&mut content, &mut piece)?;
                let record = json!({
                    "containerId": log.container.to_string(),
                    "nodeId": log.node,
                    "fileName": log.name,
                    "offset": *offset,
                    "text": String::from_utf8_lossy(&piece),
                });
                writeln!(self.out, "{}", escape_json(record.to_string()))
                    .map_err(OutputError::new)?;
            } else {
                piece.extend_from_slice(buffered);
                content.consume(piece.len());
                self.out.write_all(&piece).map_err(OutputError::new)?;
            }
            *offset += piece.len() as u64;
        }
        Ok(self.out.flush().map_err(OutputError::new)?)
    }

    /// Writes a header or trailer. JSON output has none.
    fn write_framing(&mut self, text: &str) -> Result<(), OutputError> {
        let text = if self.is_json { "" } else { text };
        self.out
            .write_all(text.as_bytes())
            .and_then(|()| self.out.flush())
            .map_err(OutputError::new)
    }

    /// Under `-out`, directs the output to the file of this log's container.
    fn switch_output_file(&mut self, log: &LogFile) -> Result<(), OutputError> {
        let Some(directory) = &self.directory else { return Ok(()) };
        let directory = directory.join(file_name_of(&log.node));
        let path = directory.join(log.container.to_string());
        let is_first = self.opened_files.insert(path.clone());
        let mut options = File::options();
        options.write(true).create(true).truncate(is_first).append(!is_first);
        let file = fs::create_dir_all(directory).and_then(|()| options.open(&path));
        let named =
            |error| OutputError::new(io::Error::other(format!("{}: {error}", path.display())));
        self.out = Box::new(file.map_err(named)?);
        Ok(())
    }
}

/// Reads one line. A line longer than a chunk is cut at a character boundary.
fn read_line(content: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    content.take(CHUNK_BYTES as u64).read_until(b'\n', line)?;
    while (CHUNK_BYTES..CHUNK_BYTES + 3).contains(&line.len())
        && !line.ends_with(b"\n")
        && let [byte @ 0x80..0xc0, ..] = *content.fill_buf()?
    {
        line.push(byte);
        content.consume(1);
    }
    Ok(())
}
