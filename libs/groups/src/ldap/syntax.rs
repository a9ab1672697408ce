//! The text of filters and of distinguished names.

use ldap3::ldap_escape;

/// Replaces `{0}`, `{1}` and so on with the arguments, escaped so that none can change the filter.
pub fn fill(template: &str, arguments: &[&str]) -> String {
    let mut pieces = template.split('{');
    let mut filter = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let placeholder = piece
            .split_once('}')
            .and_then(|(index, rest)| Some((*arguments.get(index.parse::<usize>().ok()?)?, rest)));
        match placeholder {
            Some((argument, rest)) => filter.extend([&*ldap_escape(argument), rest]),
            None => filter.extend(["{", piece]),
        }
    }
    filter
}

/// The value of a distinguished name's first part, if that is of this attribute (RFC 4514).
pub fn first_value(name: &str, attribute: &str) -> Option<String> {
    let (kind, rest) = name.split_once('=')?;
    if !kind.trim().eq_ignore_ascii_case(attribute) {
        return None;
    }
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let mut value = Vec::new();
    let mut bytes = rest.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b',' | b'+' => break,
            b'\\' => {
                let escaped = bytes.next()?;
                match digit(escaped) {
                    Some(high) => value.push(high << 4 | digit(bytes.next()?)?),
                    None => value.push(escaped),
                }
            }
            _ => value.push(byte),
        }
    }
    String::from_utf8(value).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_argument_is_escaped_and_not_filled_again() {
        let filter = fill("(&(a={0})(b={1})(c={2}))", &["*)({1}", "x"]);
        assert_eq!(filter, r"(&(a=\2a\29\28{1})(b=x)(c={2}))");
    }

    #[test]
    fn a_name_of_another_attribute_has_no_value() {
        assert_eq!(first_value(r"CN=R\2cD\, Z\C3\BCrich,dc=x", "cn").unwrap(), "R,D, Zürich");
        assert_eq!(first_value("ou=a,dc=x", "cn"), None);
        assert_eq!(first_value(r"cn=a\", "cn"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_name_stays_one_valid_comparison(name in r"[a*()\\\x00{}0|&= é]{1,12}") {
            let filter = fill("(uid={0})", &[&name]);
            prop_assert!(ldap3::parse_filter(&filter).is_ok());
            prop_assert!(!filter[1..filter.len() - 1].contains(['(', ')', '*', '\0']));
        }

        #[test]
        fn an_escaped_value_is_read_back(value in ".{1,12}") {
            let name = format!("cn={},dc=x", ldap3::dn_escape(&value));
            prop_assert_eq!(first_value(&name, "cn"), Some(value));
        }
    }
}
