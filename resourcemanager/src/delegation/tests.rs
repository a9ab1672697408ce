//! The rules of the token table, on a virtual clock.

use super::*;

const HOUR: u64 = 3_600_000;
const ANN: Requester = Requester::User { short_name: "ann", full_name: "ann@R" };
const BOB: Requester = Requester::User { short_name: "bob", full_name: "bob@R" };
const EVE: Requester = Requester::User { short_name: "eve", full_name: "eve@R" };

fn table() -> TokenTable {
    let settings = DelegationTokenSettings {
        key_roll: Duration::from_hours(5),
        max_lifetime: Duration::from_hours(25),
        renew_interval: Duration::from_hours(10),
        max_tokens: 4,
    };
    TokenTable::new(settings, SavedDelegation::default())
}

fn at(hours: u64) -> Timestamp {
    Timestamp(hours * HOUR)
}

/// A token that bob may renew.
fn issue(table: &mut TokenTable, owner: &str, hours: u64) -> Result<wire::Token, TokenError> {
    let request =
        TokenRequest { owner: owner.into(), renewer: "bob".into(), real_user: String::new() };
    table.issue(request, at(hours)).map(|issued| issued.token)
}

#[test]
fn only_the_renewer_renews_and_never_beyond_the_maximum_lifetime() {
    let mut table = table();
    let token = issue(&mut table, "ann@R", 0).unwrap();
    assert!(table.verify(&token, at(10)).is_ok());
    assert_eq!(table.verify(&token, at(11)), Err(TokenError::Expired(1)));
    assert!(matches!(table.renew(&token, ANN, at(9)), Err(TokenError::NotRenewer { .. })));
    assert_eq!(table.renew(&token, BOB, at(9)), Ok(at(19)));
    assert_eq!(table.renew(&token, Requester::Daemon, at(18)), Ok(at(25)));
    assert_eq!(table.renew(&token, BOB, at(26)), Err(TokenError::Expired(1)));
}

#[test]
fn the_owner_and_the_renewer_cancel_and_only_with_the_password() {
    let mut table = table();
    for requester in [ANN, BOB] {
        let token = issue(&mut table, "ann@R", 0).unwrap();
        assert_eq!(table.cancel(&token, EVE), Err(TokenError::MayNotCancel("eve@R".into())));
        let mut forged = token.clone();
        forged.mut_password()[0] ^= 1;
        assert!(matches!(table.cancel(&forged, requester), Err(TokenError::WrongPassword(_))));
        assert_eq!(table.cancel(&token, requester), Ok(()));
        assert!(matches!(table.verify(&token, at(0)), Err(TokenError::Unknown(_))));
    }
}

#[test]
fn a_change_to_any_byte_of_the_identifier_is_refused() {
    let mut table = table();
    let token = issue(&mut table, "ann@R", 0).unwrap();
    for index in 0..token.identifier().len() {
        let mut forged = token.clone();
        forged.mut_identifier()[index] ^= 1;
        assert!(table.verify(&forged, at(0)).is_err());
    }
}

#[test]
fn an_old_key_stays_for_as_long_as_a_token_needs_it() {
    let mut table = table();
    let first = issue(&mut table, "ann@R", 0).unwrap();
    let second = issue(&mut table, "ann@R", 6).unwrap();
    table.remove_expired(at(10));
    assert_eq!(table.keys.len(), 2);
    assert!(table.verify(&first, at(10)).is_ok());
    table.remove_expired(at(12));
    assert_eq!(table.keys.len(), 1);
    assert_eq!(table.renew(&first, BOB, at(12)), Err(TokenError::NothingToRenew(1)));
    assert!(table.verify(&second, at(12)).is_ok());
}

#[test]
fn one_owner_may_have_half_of_the_tokens() {
    let mut table = table();
    let owners = ["ann@R", "ann@R", "cy@R", "cy@R"];
    let tokens = owners.map(|owner| issue(&mut table, owner, 0).unwrap());
    let too_many = |whose, limit| Err(TokenError::TooMany { whose, limit });
    assert_eq!(issue(&mut table, "ann@R", 0), too_many("One user", 2));
    assert_eq!(issue(&mut table, "di@R", 0), too_many("The cluster", 4));
    table.cancel(&tokens[0], ANN).unwrap();
    assert!(issue(&mut table, "ann@R", 0).is_ok());
}

#[test]
fn a_change_during_a_write_stays_unsaved() {
    let mut table = table();
    let token = issue(&mut table, "ann@R", 0).unwrap();
    let written = table.unsaved().unwrap();
    assert!(written.keys.is_some() && written.tokens.len() == 1);
    table.cancel(&token, ANN).unwrap();
    table.mark_saved(written.version);
    let next = table.unsaved().unwrap();
    assert!(next.keys.is_none() && next.tokens.is_empty() && next.removed == [1]);
    table.mark_saved(next.version);
    assert!(table.unsaved().is_none());
}
