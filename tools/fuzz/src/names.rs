//! The fuzz targets `principals` and `auth-to-local`: Kerberos names, and the rules that map them
//! to users.

use std::sync::LazyLock;

use spinnery_conf::security::{NameMapper, NameRules};
use spinnery_security::kerberos::Principal;

const REALM: &str = "EXAMPLE.COM";
const RULES: &str = r"RULE:[2:$1@$0]([rn]m@.*)s/.*/yarn/
    RULE:[1:$1@$0](.*@\QAD.COM\E$)s/@\QAD.COM\E$///L
    RULE:[2:$2;$1](.*;admin)s/(.*);(.)/$2_$1/g
    DEFAULT";

static MAPPER: LazyLock<NameMapper> = LazyLock::new(|| {
    NameMapper::new(NameRules::parse(RULES, false).expect("the rules are valid"), REALM.into())
});

/// The input as the name in a client's ticket.
pub fn principals(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let Ok(principal) = text.parse::<Principal>() else { return false };
    assert_eq!(principal.to_string(), text, "two names would be one principal");
    principal.on_host("Node1.example.com");
    check_user_of(&MAPPER, &principal, false);
    true
}

pub fn principal_samples() -> Vec<Vec<u8>> {
    ["alice", "Bob@AD.COM", "nm/_HOST@EXAMPLE.COM", "admin/a@OTHER.ORG"].map(Vec::from).into()
}

/// The first line is a principal, and the rest is the rules.
pub fn auth_to_local(input: &[u8]) -> bool {
    let lines = str::from_utf8(input).ok().and_then(|text| text.split_once('\n'));
    let Some((name, rules)) = lines else { return false };
    for follows_mit in [false, true] {
        let Ok(rules) = NameRules::parse(rules, follows_mit) else { return false };
        if let Ok(principal) = name.parse() {
            check_user_of(&NameMapper::new(rules, REALM.into()), &principal, follows_mit);
        }
    }
    true
}

pub fn rule_samples() -> Vec<Vec<u8>> {
    let with_rules = |name: Vec<u8>| [&name[..], b"\n", RULES.as_bytes()].concat();
    principal_samples().into_iter().map(with_rules).collect()
}

/// A user's name goes into paths and commands, whatever the rules are.
fn check_user_of(mapper: &NameMapper, principal: &Principal, follows_mit: bool) {
    let Ok(user) = mapper.short_name(principal) else { return };
    assert!(!user.is_empty() && !user.starts_with(['-', '.']), "{user:?}");
    assert!(!user.contains('/') && !user.contains(char::is_control), "{user:?}");
    assert!(follows_mit || !user.contains('@'), "{user:?}");
}
