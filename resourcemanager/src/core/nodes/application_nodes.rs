//! The nodes that an application has used.

use roaring::RoaringTreemap;

/// The nodes that may hold an application's files, and for which of them its ApplicationMaster (AM)
/// has a token.
///
/// A node goes by the number of its registration. A large application comes to use every node, so
/// the sets are compressed.
#[derive(Default)]
pub struct ApplicationNodes {
    /// Those for which the AM has a token, and that token's key.
    with_token: RoaringTreemap,
    key_id: i32,
    /// The rest of those that may hold the application's files.
    others: RoaringTreemap,
}

impl ApplicationNodes {
    pub fn add(&mut self, node: u64) {
        if !self.with_token.contains(node) {
            self.others.insert(node);
        }
    }

    /// Adds a node that is named to the AM. Returns whether the AM still needs a token for it that
    /// is signed with this key.
    pub fn note_token(&mut self, node: u64, key_id: i32) -> bool {
        if std::mem::replace(&mut self.key_id, key_id) != key_id {
            self.forget_tokens();
        }
        self.with_token.insert(node)
    }

    pub fn forget_tokens(&mut self) {
        std::mem::take(&mut self.with_token).iter().for_each(|node| self.add(node));
    }

    pub fn nodes(&self) -> impl Iterator<Item = u64> {
        self.with_token
            .iter()
            .chain(self.others.iter().filter(|&node| !self.with_token.contains(node)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_key_needs_new_tokens_and_loses_no_node() {
        let mut nodes = ApplicationNodes::default();
        nodes.add(1);
        let needs_token = [(2, 7), (3, 7), (2, 7), (2, 8), (1, 8), (1, 8)];
        let needs_token = needs_token.map(|(node, key_id)| nodes.note_token(node, key_id));
        assert_eq!(needs_token, [true, true, false, true, true, false]);
        assert_eq!(Vec::from_iter(nodes.nodes()), [1, 2, 3]);
    }
}
