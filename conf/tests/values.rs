//! Values are spelled as Hadoop's getters take them.

use std::time::Duration;

use spinnery_conf::values::{Bytes, Count, Flag, Float, HostPort, Int, Kind, List, TimeSpan};

#[track_caller]
fn assert_refuses<K: Kind>(texts: &[&str]) {
    for text in texts {
        assert!(K::parse(text).is_err(), "{text:?}");
    }
}

#[test]
fn integers() {
    for (text, value) in [("+5", 5), ("0x1F", 31), ("-0x10", -16), ("010", 10), (" 7\n", 7)] {
        assert_eq!(Int::parse(text), Ok(value));
    }
    assert_refuses::<Int>(&["1.0", "1k", " ", "2147483648", "1,024", "1\u{a0}"]);
    assert_eq!(Count::parse("-1").unwrap_err(), "a whole number of at least 0");
}

#[test]
fn numbers() {
    for (text, value) in [(".5", 0.5), ("1e-1", 0.1), ("0.8f", 0.8), ("1d", 1.0)] {
        assert_eq!(Float::parse(text), Ok(value));
    }
    assert_refuses::<Float>(&["50%", "0,5", "NaN", "inf", ""]);
}

#[test]
fn booleans() {
    assert_eq!((Flag::parse(" TRUE "), Flag::parse("False")), (Ok(true), Ok(false)));
    assert_refuses::<Flag>(&["yes", "1", "on"]);
}

#[test]
fn durations() {
    for (text, millis) in
        [("2", 2000), ("5MS", 5), ("3000us", 3), ("1m", 60_000), ("1d", 86_400_000)]
    {
        assert_eq!(TimeSpan::<1000>::parse(text), Ok(Some(Duration::from_millis(millis))));
    }
    assert_eq!(TimeSpan::<1>::parse("-1s"), Ok(None));
    let longest = Duration::from_millis(i64::MAX as u64);
    assert_eq!(TimeSpan::<1>::parse("9223372036854775807d"), Ok(Some(longest)));
    assert_refuses::<TimeSpan<1>>(&["1.5s", "30 s", "1min"]);
}

#[test]
fn sizes() {
    assert_eq!((Bytes::parse("12"), Bytes::parse("2G")), (Ok(12), Ok(2 << 30)));
    assert_refuses::<Bytes>(&["1GB", "1.5g", "8e", "-1"]);
}

#[test]
fn lists() {
    assert_eq!(List::parse(" a, b c\n d,,\n").unwrap(), ["a", "b c", "d"]);
}

#[test]
fn addresses() {
    let cases = [
        (" rm1:0\n", "rm1:0"),
        ("rm1", "rm1:8032"),
        ("http://rm1:8088/", "rm1:8088"),
        ("[::1]:80", "[::1]:80"),
        ("[::1]", "[::1]:8032"),
    ];
    for (text, shown) in cases {
        assert_eq!(HostPort::<8032>::parse(text).unwrap().to_string(), shown);
    }
    assert_refuses::<HostPort<8032>>(&[
        "rm1:65536",
        ":80",
        "rm1:80:8032",
        "rm1 :80",
        "${rm}:80",
        "",
    ]);
}
