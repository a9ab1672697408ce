//! The tag by which an application lowers its own tier, with no change to its code.

use spinnery_conf::quoted;
use spinnery_records::Tier;

use super::AskError;

/// What the tag starts with. The name of a tier follows.
pub(crate) const TIER_TAG: &str = "spinnery.tier=";

/// The lowest tier that the tags name, or the highest if they name none.
pub(crate) fn tagged_tier(tags: &[String]) -> Result<Tier, AskError> {
    let mut lowest = Tier::Guaranteed;
    for tag in tags {
        let Some((start, name)) = tag.trim().split_at_checked(TIER_TAG.len()) else { continue };
        if start.eq_ignore_ascii_case(TIER_TAG) {
            let tier = name.trim().parse().map_err(|remedy| {
                let tag = quoted(tag);
                AskError::Resource(format!(
                    "The tag {tag} names no tier; after {TIER_TAG} {remedy}"
                ))
            })?;
            lowest = lowest.max(tier);
        }
    }
    Ok(lowest)
}
