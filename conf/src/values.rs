//! The types of values, spelled as Hadoop's `Configuration` getters take them.

use std::fmt;
use std::time::Duration;

use spinnery_records::Acl;

/// The type of a key's value, which says how its text is parsed.
pub trait Kind {
    type Value: Default;
    /// The type's name in the manual.
    const NAME: &str;
    /// Whether a wrong value is only a warning, and gives the default.
    const IS_LENIENT: bool = false;

    /// Parses a value. The error says what was expected, such as "a whole number".
    fn parse(text: &str) -> Result<Self::Value, String>;
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident $(<$bound:ident: $type:ty>)?, $name:literal, $value:ty, $parse:expr;)*) => {$(
        $(#[$doc])*
        pub struct $kind$(<const $bound: $type>)?;

        impl$(<const $bound: $type>)? Kind for $kind$(<$bound>)? {
            type Value = $value;
            const NAME: &str = $name;

            fn parse(text: &str) -> Result<$value, String> {
                let parse: fn(&str) -> Result<$value, String> = $parse;
                parse(text)
            }
        }
    )*};
}

kinds! {
    /// Text, trimmed.
    Text, "text", String, |text| Ok(trim(text).to_owned());
    /// Text, not trimmed.
    Verbatim, "text", String, |text| Ok(text.to_owned());
    /// A Java `int`.
    Int, "integer", i32, |text| within(text, i32::MIN.into(), i32::MAX.into());
    /// A Java `long`.
    Long, "integer", i64, |text| within(text, i64::MIN, i64::MAX);
    /// A Java `int` from 0 up.
    Count, "integer", u32, |text| within(text, 0, i32::MAX.into());
    /// A Java `int` from 1 up.
    Positive, "integer", u32, |text| within(text, 1, i32::MAX.into());
    /// A Java `long` from 0 up.
    LongCount, "integer", u64, |text| within(text, 0, i64::MAX);
    /// A TCP port.
    Port, "port", u16, |text| within(text, 0, u16::MAX.into());
    /// A finite Java `float`.
    Float, "number", f32, |text| float(text).ok_or("a number such as 0.5".into());
    /// A bare number of milliseconds, from 0 up.
    Millis, "milliseconds", Duration, |text| within(text, 0, i64::MAX).map(Duration::from_millis);
    /// A bare number of milliseconds, from 1 up.
    Interval, "milliseconds", Duration, |text| within(text, 1, i64::MAX).map(Duration::from_millis);
    /// A bare number of seconds, from 0 up.
    Seconds, "seconds", Duration, |text| within(text, 0, i64::MAX / 1000).map(Duration::from_secs);
    /// A duration such as `30s` or `5m`. A bare number counts units of `UNIT_MS` milliseconds, and
    /// a negative one gives `None`.
    TimeSpan<UNIT_MS: u64>, "duration", Option<Duration>, |text| time_span(text, UNIT_MS);
    /// A size such as `512`, `64k` or `10g`.
    Bytes, "size", u64, bytes;
    /// A list that is split at commas and line breaks. Items are trimmed, and empty ones dropped.
    List, "list", Vec<String>, |text| Ok(list(text).map(str::to_owned).collect());
    /// A Hadoop access list: users, a space, and groups.
    AccessList, "access list", Acl, |text| Ok(Acl::parse(text));
    /// An address as `host:port`, or a host alone with the default port `PORT`.
    HostPort<PORT: u16>, "host:port", Address, |text| Address::parse(text, PORT);
}

/// `true` or `false` in any case.
pub struct Flag;

impl Kind for Flag {
    type Value = bool;
    const NAME: &str = "boolean";
    // `Configuration.getBoolean` takes anything else for the default.
    const IS_LENIENT: bool = true;

    fn parse(text: &str) -> Result<bool, String> {
        trim(text).to_ascii_lowercase().parse().map_err(|_| "true or false".into())
    }
}

/// Java's `String.trim`, which leaves Unicode's spaces in place.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}

/// The items of a [`List`].
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(trim).filter(|item| !item.is_empty())
}

/// Parses an integer: decimal, even with a leading zero, or hexadecimal after `0x`.
pub fn integer(text: &str) -> Option<i64> {
    let text = trim(text);
    let (sign, digits) = text.strip_prefix('-').map_or(("", text), |digits| ("-", digits));
    match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => i64::from_str_radix(&format!("{sign}{digits}"), 16).ok(),
        None => text.parse().ok(),
    }
}

fn within<T: TryFrom<i64>>(text: &str, least: i64, most: i64) -> Result<T, String> {
    let number = integer(text);
    let accepted = number.filter(|number| (least..=most).contains(number));
    accepted.and_then(|number| number.try_into().ok()).ok_or_else(|| match number {
        Some(number) if number < least => format!("a whole number of at least {least}"),
        Some(_) => format!("a whole number of at most {most}"),
        None => "a whole number, without a unit or separators".into(),
    })
}

/// Parses a finite number as Java's `Float.parseFloat` does, which accepts a trailing `f` or `d`.
pub fn float(text: &str) -> Option<f32> {
    let text = trim(text);
    let number = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text);
    number.parse().ok().filter(|number: &f32| number.is_finite())
}

fn time_span(text: &str, unit_ms: u64) -> Result<Option<Duration>, String> {
    const UNITS: [(&str, Duration); 7] = [
        ("ns", Duration::from_nanos(1)),
        ("us", Duration::from_micros(1)),
        ("ms", Duration::from_millis(1)),
        ("s", Duration::from_secs(1)),
        ("m", Duration::from_mins(1)),
        ("h", Duration::from_hours(1)),
        ("d", Duration::from_hours(24)),
    ];
    let text = trim(text).to_ascii_lowercase();
    let suffixed = UNITS.iter().find_map(|&(name, unit)| Some((text.strip_suffix(name)?, unit)));
    let (count, unit) = suffixed.unwrap_or((&text, Duration::from_millis(unit_ms)));
    let count: i64 = count
        .parse()
        .map_err(|_| "a whole number followed at once by ns, us, ms, s, m, h or d, such as 30s")?;
    let longest = Duration::from_millis(i64::MAX as u64).as_nanos();
    let nanos = u128::try_from(count).ok().map(|count| count * unit.as_nanos());
    Ok(nanos.map(|nanos| Duration::from_nanos_u128(nanos.min(longest))))
}

fn bytes(text: &str) -> Result<u64, String> {
    let text = trim(text).to_ascii_lowercase();
    let mut prefixes = "kmgtpe".chars().zip(1..);
    let suffixed = prefixes.find_map(|(name, power)| Some((text.strip_suffix(name)?, power)));
    let (count, power) = suffixed.unwrap_or((&text, 0));
    let size = count.parse().ok().and_then(|count: i64| count.checked_mul(1024i64.pow(power)));
    size.and_then(|size| size.try_into().ok())
        .ok_or("a whole number followed at once by k, m, g, t, p or e, such as 10g".into())
}

/// A host, by name or address, and a port. To listen on port 0 is to take any free one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// The host, without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
}

impl Address {
    fn parse(text: &str, default_port: u16) -> Result<Self, String> {
        // `NetUtils.createSocketAddr` reads it as a URI, and so takes a scheme and a path too.
        let text = trim(text);
        let text = text.split_once("://").map_or(text, |(_, rest)| rest);
        let authority = text.split('/').next().unwrap_or(text);
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, port),
            _ => (authority, ""),
        };
        let port = if port.is_empty() { Some(default_port) } else { port.parse().ok() };
        match (Address::host_in(host), port) {
            (Some(host), Some(port)) => Ok(Address { host: host.to_owned(), port }),
            _ => Err(format!("a host and a port up to 65535, such as host1:{default_port}")),
        }
    }

    /// A host name, an IPv4 address or an IPv6 address in brackets, which are taken off.
    pub(crate) fn host_in(text: &str) -> Option<&str> {
        if let Some(inside) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
            return inside.parse::<std::net::Ipv6Addr>().is_ok().then_some(inside);
        }
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
        (!text.is_empty() && text.chars().all(is_allowed)).then_some(text)
    }

    /// Whether the host stands for every interface, and so names no machine.
    pub fn is_wildcard(&self) -> bool {
        self.host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_unspecified())
    }

    /// Where to listen: on `bind_host` instead, if that is set.
    pub(crate) fn bound_to(&self, bind_host: Option<&str>) -> Address {
        let host = bind_host.filter(|host| !host.is_empty()).unwrap_or(&self.host);
        Address { host: host.trim_matches(['[', ']']).to_owned(), port: self.port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}
