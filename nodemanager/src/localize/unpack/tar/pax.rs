//! The extended headers of POSIX's pax format, which replace fields of a member's own header.

use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::sparse::PaxSparse;
use crate::localize::unpack::damaged;

/// The records that matter for extraction. Owners, extended attributes and ACLs do not.
#[derive(Default)]
pub struct Extensions {
    pub path: Option<Vec<u8>>,
    pub link_path: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub modified: Option<SystemTime>,
    pub sparse: PaxSparse,
}

impl Extensions {
    /// Parses a pax header's data. Each record is `LENGTH KEY=VALUE\n`. The length counts all of
    /// it, and a value is any bytes.
    pub fn parse(mut data: &[u8]) -> io::Result<Self> {
        let mut extensions = Extensions::default();
        while data.first().is_some_and(|&byte| byte != 0) {
            let (key, value, rest) =
                first_record(data).ok_or_else(|| damaged("a pax header is malformed"))?;
            match key {
                b"path" => extensions.path = Some(value.to_vec()),
                b"linkpath" => extensions.link_path = Some(value.to_vec()),
                b"size" => extensions.size = Some(number(value)?),
                b"mtime" => extensions.modified = Some(decimal_time(value)?),
                _ => extensions.sparse.take_record(key, value)?,
            }
            data = rest;
        }
        Ok(extensions)
    }
}

/// Returns the first record's key and value, and the records after it.
fn first_record(data: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (length, _) = split_at_first(data, b' ')?;
    let (record, rest) = data.split_at_checked(number(length).ok()?.try_into().ok()?)?;
    let (_, content) = split_at_first(record.strip_suffix(b"\n")?, b' ')?;
    let (key, value) = split_at_first(content, b'=')?;
    Some((key, value, rest))
}

fn split_at_first(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let index = bytes.iter().position(|&byte| byte == separator)?;
    Some((&bytes[..index], &bytes[index + 1..]))
}

pub fn number(digits: &[u8]) -> io::Result<u64> {
    let text = String::from_utf8_lossy(digits);
    text.parse().map_err(|_| damaged(format!("a pax header has \"{text:.40}\" for a number")))
}

/// Seconds since 1970, such as `1580702707.5` or `-0.25`.
fn decimal_time(value: &[u8]) -> io::Result<SystemTime> {
    let magnitude = value.strip_prefix(b"-").unwrap_or(value);
    let (whole, fraction) = split_at_first(magnitude, b'.').unwrap_or((magnitude, b""));
    let digits = fraction.iter().take_while(|byte| byte.is_ascii_digit());
    let nine_digits = digits.chain(std::iter::repeat(&b'0')).take(9);
    let nanoseconds = nine_digits.fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
    from_epoch(Duration::new(number(whole)?, nanoseconds), value.starts_with(b"-"))
}

pub fn whole_time(seconds: i64) -> io::Result<SystemTime> {
    from_epoch(Duration::from_secs(seconds.unsigned_abs()), seconds < 0)
}

fn from_epoch(distance: Duration, is_before: bool) -> io::Result<SystemTime> {
    let time =
        if is_before { UNIX_EPOCH.checked_sub(distance) } else { UNIX_EPOCH.checked_add(distance) };
    time.ok_or_else(|| damaged("an entry's time is out of range"))
}
