//! SASL's qualities of protection, which `hadoop.rpc.protection` lists.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::SaslError;

/// What a connection's messages are protected against, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protection {
    /// The peers are authenticated, and their messages are not protected.
    Authentication,
    /// Messages are signed.
    Integrity,
    /// Messages are signed and encrypted.
    Privacy,
}

impl Protection {
    pub const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    /// The name in Hadoop's configuration.
    pub fn name(self) -> &'static str {
        match self {
            Protection::Authentication => "authentication",
            Protection::Integrity => "integrity",
            Protection::Privacy => "privacy",
        }
    }
}

/// The protections that one side accepts, in its order of preference. There is at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protections([Option<Protection>; 3]);

impl Protections {
    pub const fn only(protection: Protection) -> Self {
        Protections([Some(protection), None, None])
    }

    /// Returns `None` for an empty list. Repeated entries count once.
    pub fn new(preferred_first: impl IntoIterator<Item = Protection>) -> Option<Self> {
        let mut slots = [None; 3];
        for protection in preferred_first.into_iter().map(Some) {
            if let Some(slot) = slots.iter_mut().find(|slot| slot.is_none() || **slot == protection)
            {
                *slot = protection;
            }
        }
        slots[0].map(|_| Protections(slots))
    }

    pub fn iter(self) -> impl Iterator<Item = Protection> {
        self.0.into_iter().flatten()
    }

    pub fn contains(self, protection: Protection) -> bool {
        self.0.contains(&Some(protection))
    }

    /// The client's choice: the first of its own protections that the server offers.
    pub(crate) fn choose_among(self, offered: Option<Self>) -> Result<Protection, SaslError> {
        let is_offered =
            |protection: &Protection| offered.is_some_and(|all| all.contains(*protection));
        self.iter().find(is_offered).ok_or_else(|| {
            let offered = offered.map_or("none".to_owned(), |all| all.to_string());
            SaslError(format!(
                "No common protection layer between client and server: the client accepts {self}, \
                 and the server offers {offered}"
            ))
        })
    }
}

/// Hadoop's default.
impl Default for Protections {
    fn default() -> Self {
        Protections::only(Protection::Authentication)
    }
}

/// Prints as the value of `hadoop.rpc.protection`.
impl fmt::Display for Protections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(Protection::name)).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::Protection::{Authentication, Integrity, Privacy};
    use super::*;

    #[test]
    fn the_clients_order_decides() {
        let client = Protections::new([Privacy, Privacy, Authentication]).unwrap();
        assert_eq!(client.to_string(), "privacy,authentication");
        assert_eq!(client.choose_among(Protections::new(Protection::ALL)), Ok(Privacy));
        assert_eq!(client.choose_among(Protections::new([Authentication])), Ok(Authentication));
        assert!(client.choose_among(Protections::new([Integrity])).is_err());
        assert_eq!(Protections::new([]), None);
    }
}
