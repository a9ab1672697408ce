//! The core's answers as wire messages.

mod applications;
mod nodes;
mod queues;
mod tokens;

use protobuf::MessageField;
use spinnery_protocol::{ExceptionClass, Typed, field, wire};
use spinnery_records::{Resources, Timestamp};

use super::Answer;
use crate::Cluster;
pub use nodes::cluster_metrics;

/// Java's `yyyy-MM-dd'T'HH:mm:ss.SSSZ`.
const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S%.3f%z";

/// A count as a Java `int`.
pub fn int(count: impl TryInto<i32>) -> Option<i32> {
    Some(count.try_into().unwrap_or(i32::MAX))
}

/// A count as a Java `long`.
fn long(count: impl TryInto<i64>) -> Option<i64> {
    Some(count.try_into().unwrap_or(i64::MAX))
}

pub fn time(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.as_i64()).unwrap_or(jiff::Timestamp::MAX);
    time.strftime(TIME_FORMAT).to_string()
}

pub fn parse_time(text: &str) -> Answer<Timestamp> {
    let time = jiff::Timestamp::strptime(TIME_FORMAT, text).map_err(|_| {
        ExceptionClass::YARN.with(
            "Expire time is not in ISO8601 format. ISO8601 supported format is yyyy-MM-dd'T'HH:mm:ss.SSSZ.",
        )
    })?;
    Ok(Timestamp::from_i64(time.as_millisecond()))
}

impl Cluster {
    pub(super) fn amounts(&self, resources: Resources) -> MessageField<wire::Resource> {
        field(wire::Resource::encode(&resources, &self.types))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_in_javas_form() {
        assert_eq!(time(Timestamp(86_400_007)), "1970-01-02T00:00:00.007+0000");
        assert_eq!(parse_time("1970-01-02T05:30:00.007+0530"), Ok(Timestamp(86_400_007)));
        assert!(parse_time("tomorrow").is_err());
    }
}
