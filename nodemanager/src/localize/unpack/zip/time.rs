//! The modification time that Hadoop gives a zip entry.

use std::io;
use std::time::SystemTime;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::Dialect;
use super::header::LocalHeader;

const NTFS_FIELD: u16 = 0x000a;
const UNIX_TIME_FIELD: u16 = 0x5455;
/// From 1601, where NTFS counts from, to 1970.
const NTFS_EPOCH_MS: i64 = 11_644_473_600_000;

pub fn modified(header: &LocalHeader, dialect: Dialect, zone: &TimeZone) -> io::Result<SystemTime> {
    let exact = match dialect {
        Dialect::Zip => (header.extra_field(NTFS_FIELD).and_then(ntfs_time))
            .or_else(|| unix_time(header.extra_field(UNIX_TIME_FIELD)?)),
        Dialect::Jar => (header.extra_fields())
            .filter_map(|(tag, data)| match tag {
                NTFS_FIELD => ntfs_time(data),
                UNIX_TIME_FIELD => unix_time(data),
                _ => None,
            })
            .last(),
    };
    let time = exact.map_or_else(|| dos_time(header, dialect, zone), Ok);
    Ok(time.map_err(io::Error::other)?.into())
}

/// Reads an NTFS field: four reserved bytes, then attribute 1 with three times in units of 100 ns.
/// Java keeps milliseconds.
fn ntfs_time(field: &[u8]) -> Option<Timestamp> {
    let times = field.get(4..)?.strip_prefix(&[1, 0, 24, 0])?;
    let units = i64::from_le_bytes(*times.first_chunk()?);
    if units <= 0 {
        return None;
    }
    Timestamp::from_millisecond(units / 10_000 - NTFS_EPOCH_MS).ok()
}

/// Reads a Unix time field: a byte of flags, whose first says that the modification time follows.
fn unix_time(field: &[u8]) -> Option<Timestamp> {
    let (flags, times) = field.split_first()?;
    if flags & 1 == 0 {
        return None;
    }
    Timestamp::from_second(i32::from_le_bytes(*times.first_chunk()?).into()).ok()
}

/// Reads the header's own time. As in Java's `Calendar`, a field that is out of range carries over,
/// so a date of all zeros is 30 November 1979.
fn dos_time(
    header: &LocalHeader,
    dialect: Dialect,
    zone: &TimeZone,
) -> Result<Timestamp, jiff::Error> {
    let date = i64::from(header.dos_date);
    let time = i64::from(header.dos_time);
    let months = (date >> 9) * 12 + (date >> 5 & 0x0f) - 1;
    let days = (date & 0x1f) - 1;
    let seconds = (time >> 11) * 3600 + (time >> 5 & 0x3f) * 60 + (time & 0x1f) * 2;
    let local = DateTime::constant(1980, 1, 1, 0, 0, 0, 0)
        .checked_add(Span::new().try_months(months)?)?
        .checked_add(Span::new().try_seconds(days * 86_400 + seconds)?)?;
    // The two readers disagree on the hour that repeats when summer time ends.
    let candidates = zone.to_ambiguous_timestamp(local);
    match dialect {
        Dialect::Zip => candidates.later(),
        Dialect::Jar => candidates.compatible(),
    }
}
