//! What YARN's three kinds of token attest.
//!
//! `parse` only reads an identifier, and returns the id of the key that it names. The reader
//! then owes a check against that key: [`MasterKey::signed`], or the SASL exchange.

use std::sync::Arc;

use protobuf::Message;
use spinnery_records::{
    AttemptId, ContainerGrant, LogRules, NodeId, RequestKey, ResourceTypes, Timestamp,
};

use super::MasterKey;
use crate::wire::container_token_identifier::Role;
use crate::writer::encoded;
use crate::{Content, Exception, ExceptionClass, Typed, address, enumeration, tree, wire, written};

/// Lets an application master speak for its attempt at the ResourceManager.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MasterToken {
    pub attempt: AttemptId,
}

/// Lets an application master connect to one NodeManager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeToken {
    pub attempt: AttemptId,
    pub node: NodeId,
    pub user: Arc<str>,
}

/// Lets its holder start one container, once, before it expires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerToken {
    pub grant: ContainerGrant,
    pub expires_at: Timestamp,
    /// Tells one run of the ResourceManager from the next.
    pub resource_manager_id: i64,
    pub log_rules: Option<Arc<LogRules>>,
}

impl MasterToken {
    pub const KIND: &str = "YARN_AM_RM_TOKEN";

    pub fn sign(&self, key: &MasterKey) -> wire::Token {
        let identifier =
            written::<wire::MasterTokenIdentifier>(|it| it.attempt(self.attempt).key_id(key.id()));
        tree(signed(encoded(identifier), key, Self::KIND, String::new()))
    }

    pub fn parse(identifier: &[u8]) -> Result<(Self, i32), Exception> {
        let identifier: wire::MasterTokenIdentifier = parse(identifier, Self::KIND)?;
        Ok((MasterToken { attempt: identifier.attempt.decode() }, identifier.key_id()))
    }
}

impl NodeToken {
    pub const KIND: &str = "NMToken";

    pub fn sign(&self, key: &MasterKey) -> wire::Token {
        tree(self.signed(key))
    }

    pub fn signed(&self, key: &MasterKey) -> impl Content<wire::Token> + use<> {
        let identifier = written::<wire::NodeTokenIdentifier>(|it| {
            it.attempt(self.attempt).node(&self.node).user(&self.user).key_id(key.id())
        });
        signed(encoded(identifier), key, Self::KIND, address(&self.node.host, self.node.port))
    }

    pub fn parse(identifier: &[u8]) -> Result<(Self, i32), Exception> {
        let identifier: wire::NodeTokenIdentifier = parse(identifier, Self::KIND)?;
        let token = NodeToken {
            attempt: identifier.attempt.decode(),
            node: identifier.node.decode().map_err(|_| unreadable(Self::KIND))?,
            user: identifier.user().into(),
        };
        Ok((token, identifier.key_id()))
    }
}

impl ContainerToken {
    pub const KIND: &str = "ContainerToken";

    pub fn sign(&self, key: &MasterKey, types: &ResourceTypes) -> wire::Token {
        tree(self.signed(key, types))
    }

    pub fn signed(
        &self,
        key: &MasterKey,
        types: &ResourceTypes,
    ) -> impl Content<wire::Token> + use<> {
        let grant = &self.grant;
        let node = address(&grant.node.host, grant.node.port);
        // In the order of their numbers, which is how Java encodes them to check the signature.
        let identifier = written::<wire::ContainerTokenIdentifier>(|it| {
            it.container(grant.id)
                .node(&node)
                .user(&grant.user)
                .resources(&wire::Resources::encode(&grant.resources, types))
                .expires_at(self.expires_at.as_i64())
                .key_id(key.id())
                .resource_manager_id(self.resource_manager_id)
                .priority(grant.request.priority)
                .granted_at(grant.granted_at.as_i64())
                .each(self.log_rules.as_deref(), |it, rules| {
                    it.log_rules(&wire::LogRules::from(rules))
                })
                .partition(&grant.partition)
                .role(if grant.is_master { Role::APPLICATION_MASTER } else { Role::TASK })
                .execution_type(wire::ExecutionType::GUARANTEED)
                .version(grant.version.cast_signed())
                .request_id(grant.request.request_id)
        });
        signed(encoded(identifier), key, Self::KIND, node)
    }

    pub fn parse(identifier: &[u8], types: &ResourceTypes) -> Result<(Self, i32), Exception> {
        let identifier: wire::ContainerTokenIdentifier = parse(identifier, Self::KIND)?;
        let grant = ContainerGrant {
            id: identifier.container.decode(),
            node: identifier.node().parse().map_err(|_| unreadable(Self::KIND))?,
            user: identifier.user().into(),
            resources: identifier.resources.decode(types).map_err(|_| unreadable(Self::KIND))?,
            request: RequestKey {
                priority: identifier.priority.decode(),
                request_id: identifier.request_id(),
            },
            partition: identifier.partition().into(),
            is_master: identifier.role == enumeration(Role::APPLICATION_MASTER),
            version: identifier.version().cast_unsigned(),
            granted_at: Timestamp::from_i64(identifier.granted_at()),
        };
        let token = ContainerToken {
            grant,
            expires_at: Timestamp::from_i64(identifier.expires_at()),
            resource_manager_id: identifier.resource_manager_id(),
            log_rules: identifier.log_rules.as_ref().map(|rules| rules.decode().into()),
        };
        Ok((token, identifier.key_id()))
    }
}

fn signed(
    identifier: Vec<u8>,
    key: &MasterKey,
    kind: &'static str,
    service: String,
) -> impl Content<wire::Token> + use<> {
    let password = key.password(&identifier);
    written::<wire::Token>(move |it| {
        it.identifier(&identifier).password(&password).kind(kind).service(&service)
    })
}

fn parse<M: Message>(identifier: &[u8], kind: &str) -> Result<M, Exception> {
    M::parse_from_bytes(identifier).map_err(|_| unreadable(kind))
}

fn unreadable(kind: &str) -> Exception {
    ExceptionClass::INVALID_TOKEN.with(format_args!("The token is not a readable {kind}"))
}

#[cfg(test)]
mod tests {
    use spinnery_records::{ApplicationId, Priority, Resources};

    use super::*;

    fn container_token() -> ContainerToken {
        let attempt = ApplicationId { cluster_timestamp: 5, number: 1 }.attempt(2);
        let grant = ContainerGrant {
            id: attempt.container(0, 3),
            node: NodeId::new("n", 1),
            user: "u".into(),
            resources: Resources::new(64, 1),
            request: RequestKey { priority: Priority(7), request_id: 9 },
            partition: "".into(),
            is_master: false,
            version: 0,
            granted_at: Timestamp(10),
        };
        ContainerToken { grant, expires_at: Timestamp(20), resource_manager_id: 5, log_rules: None }
    }

    #[test]
    fn a_container_identifier_has_its_fields_in_number_order() {
        let token = container_token().sign(&MasterKey::new(4, b"k"), &ResourceTypes::default());
        let fields = [
            "0a0c12080a040801100510021803",
            "12036e3a31",
            "1a0175",
            "220408401001",
            "2814",
            "3004",
            "3805",
            "42020807",
            "480a",
            "5a00",
            "6002",
            "6801",
            "7000",
            "7809",
        ];
        assert_eq!(hex::encode(token.identifier()), fields.concat());
    }

    #[test]
    fn identifiers_are_as_a_decoder_would_encode_them_again() {
        fn is_canonical<M: Message>(token: wire::Token) -> bool {
            let identifier = M::parse_from_bytes(token.identifier()).unwrap();
            identifier.write_to_bytes().unwrap() == token.identifier()
        }
        let (key, mut types, mut token) =
            (MasterKey::new(-4, b"k"), ResourceTypes::default(), container_token());
        token.grant.resources[types.declare("yarn.io/gpu", "").unwrap()] = 1;
        let rules = wire::LogRules { include: Some("x".repeat(200)), ..Default::default() };
        token.log_rules = Some(rules.decode().into());
        assert!(is_canonical::<wire::ContainerTokenIdentifier>(token.sign(&key, &types)));
        let ContainerGrant { id, node, user, .. } = token.grant;
        let attempt = id.attempt;
        assert!(is_canonical::<wire::NodeTokenIdentifier>(
            NodeToken { attempt, node, user }.sign(&key)
        ));
        assert!(is_canonical::<wire::MasterTokenIdentifier>(MasterToken { attempt }.sign(&key)));
    }

    #[test]
    fn a_change_to_any_byte_breaks_the_signature() {
        let (key, types) = (MasterKey::generate(), ResourceTypes::default());
        let token = container_token().sign(&key, &types);
        assert!(key.signed(&token));
        assert!(!key.successor().signed(&token));
        let parsed = ContainerToken::parse(token.identifier(), &types);
        assert_eq!(parsed, Ok((container_token(), key.id())));
        for index in 0..token.identifier().len() {
            let mut forged = token.clone();
            forged.mut_identifier()[index] ^= 1;
            assert!(!key.signed(&forged));
        }
    }
}
