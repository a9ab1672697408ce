//! The wall clock, and the form in which Hadoop's clients write its times.

use std::time::SystemTime;

use spinnery_records::Timestamp;

/// Java's `yyyy-MM-dd'T'HH:mm:ss.SSSZ`.
const ISO_FORMAT: &str = "%Y-%m-%dT%H:%M:%S%.3f%z";

/// The error for an expiry time that is not in Hadoop's form. The text is Hadoop's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "Expire time is not in ISO8601 format. ISO8601 supported format is yyyy-MM-dd'T'HH:mm:ss.SSSZ."
)]
pub struct InvalidTime;

/// The wall-clock time, for tokens and reports. The core's timers use monotonic time instead.
pub fn now() -> Timestamp {
    SystemTime::now().into()
}

pub fn format_iso(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.as_i64()).unwrap_or(jiff::Timestamp::MAX);
    time.strftime(ISO_FORMAT).to_string()
}

pub fn parse_iso(text: &str) -> Result<Timestamp, InvalidTime> {
    let time = jiff::Timestamp::strptime(ISO_FORMAT, text).map_err(|_| InvalidTime)?;
    Ok(Timestamp::from_i64(time.as_millisecond()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_in_javas_form() {
        assert_eq!(format_iso(Timestamp(86_400_007)), "1970-01-02T00:00:00.007+0000");
        assert_eq!(parse_iso("1970-01-02T05:30:00.007+0530"), Ok(Timestamp(86_400_007)));
        assert!(parse_iso("tomorrow").is_err());
    }
}
