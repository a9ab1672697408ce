//! The identifiers of the tokens that the ResourceManager issues.
//!
//! `parse` only reads an identifier, and returns the id of the key that it names. The caller
//! must then check the token against that key, with [`MasterKey::signed`] or the SASL exchange.

use std::sync::Arc;

use protobuf::Message;
use spinnery_records::{
    AttemptId, ContainerGrant, LogAggregationContext, NodeId, RequestKey, ResourceTypes, Timestamp,
};

use super::MasterKey;
use crate::wire::container_token_identifier::ContainerType;
use crate::{Exception, ExceptionClass, Typed, address, enumeration, field, wire};

/// Hadoop's `AMRMToken`, which authenticates an ApplicationMaster to the ResourceManager.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AmRmToken {
    pub attempt: AttemptId,
}

/// Hadoop's `NMToken`, which authenticates an ApplicationMaster to one NodeManager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NmToken {
    pub attempt: AttemptId,
    pub node: NodeId,
    pub user: Arc<str>,
}

/// The signed grant of one container. Its holder may start that container once, before it expires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerToken {
    pub grant: ContainerGrant,
    pub expires_at: Timestamp,
    /// Hadoop's `rmIdentifier`, which differs after each restart or failover.
    pub resource_manager_id: i64,
    pub log_aggregation_context: Option<Arc<LogAggregationContext>>,
}

/// Hadoop's `ClientToAMToken`, which authenticates a user to an ApplicationMaster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientToAmToken {
    pub attempt: AttemptId,
    /// The user's full name, which is a principal unless a proxy user acts for them.
    pub client: String,
}

/// Hadoop's `RMDelegationTokenIdentifier`. The token lets its holder call the ResourceManager as
/// its owner, without a Kerberos ticket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RmDelegationToken {
    /// The owner's full name, which is a principal unless a proxy user has fetched the token.
    pub owner: String,
    /// The short name of the user who may renew it. If that is empty, nobody may.
    pub renewer: String,
    /// The principal of the proxy user who has fetched it, or else empty.
    pub real_user: String,
    pub issued_at: Timestamp,
    /// The time beyond which it cannot be renewed.
    pub max_date: Timestamp,
    pub sequence_number: i32,
}

impl ClientToAmToken {
    pub const KIND: &str = "YARN_CLIENT_TOKEN";

    pub fn sign(&self, key: &MasterKey) -> wire::Token {
        let identifier = wire::ClientToAMTokenIdentifier {
            app_attempt_id: field(self.attempt),
            client_name: Some(self.client.clone()),
            ..Default::default()
        };
        sign(&identifier, key, Self::KIND, String::new())
    }
}

impl RmDelegationToken {
    pub const KIND: &str = "RM_DELEGATION_TOKEN";

    /// The token's service is empty. Clients set it to the ResourceManagers' addresses.
    pub fn sign(&self, key: &MasterKey) -> wire::Token {
        let identifier = wire::YARNDelegationTokenIdentifier {
            owner: Some(self.owner.clone()),
            renewer: Some(self.renewer.clone()),
            real_user: Some(self.real_user.clone()),
            issue_date: Some(self.issued_at.as_i64()),
            max_date: Some(self.max_date.as_i64()),
            sequence_number: Some(self.sequence_number),
            master_key_id: Some(key.id()),
            ..Default::default()
        };
        sign(&identifier, key, Self::KIND, String::new())
    }

    pub fn parse(identifier: &[u8]) -> Result<(Self, i32), Exception> {
        let mut identifier: wire::YARNDelegationTokenIdentifier = parse(identifier, Self::KIND)?;
        let token = RmDelegationToken {
            owner: identifier.take_owner(),
            renewer: identifier.take_renewer(),
            real_user: identifier.take_real_user(),
            issued_at: Timestamp::from_i64(identifier.issue_date()),
            max_date: Timestamp::from_i64(identifier.max_date()),
            sequence_number: identifier.sequence_number(),
        };
        Ok((token, identifier.master_key_id()))
    }
}

impl AmRmToken {
    pub const KIND: &str = "YARN_AM_RM_TOKEN";

    pub fn sign(&self, key: &MasterKey) -> wire::Token {
        let identifier = wire::AMRMTokenIdentifier {
            app_attempt_id: field(self.attempt),
            key_id: Some(key.id()),
            ..Default::default()
        };
        sign(&identifier, key, Self::KIND, String::new())
    }

    pub fn parse(identifier: &[u8]) -> Result<(Self, i32), Exception> {
        let identifier: wire::AMRMTokenIdentifier = parse(identifier, Self::KIND)?;
        Ok((AmRmToken { attempt: identifier.app_attempt_id.decode() }, identifier.key_id()))
    }
}

impl NmToken {
    pub const KIND: &str = "NMToken";

    pub fn sign(&self, key: &MasterKey) -> wire::Token {
        let identifier = wire::NMTokenIdentifier {
            app_attempt_id: field(self.attempt),
            node_id: field(&self.node),
            app_submitter: Some(String::from(&*self.user)),
            key_id: Some(key.id()),
            ..Default::default()
        };
        sign(&identifier, key, Self::KIND, address(&self.node.host, self.node.port))
    }

    pub fn parse(identifier: &[u8]) -> Result<(Self, i32), Exception> {
        let identifier: wire::NMTokenIdentifier = parse(identifier, Self::KIND)?;
        let token = NmToken {
            attempt: identifier.app_attempt_id.decode(),
            node: identifier.node_id.decode().map_err(|_| unreadable(Self::KIND))?,
            user: identifier.app_submitter().into(),
        };
        Ok((token, identifier.key_id()))
    }
}

impl ContainerToken {
    pub const KIND: &str = "ContainerToken";

    pub fn sign(&self, key: &MasterKey, types: &ResourceTypes) -> wire::Token {
        let grant = &self.grant;
        let node = address(&grant.node.host, grant.node.port);
        let mut identifier = wire::ContainerTokenIdentifier {
            container_id: field(grant.id),
            nm_host_addr: Some(node.clone()),
            app_submitter: Some(String::from(&*grant.user)),
            resource: field(wire::Resource::encode(&grant.resources, types)),
            expiry_time_stamp: Some(self.expires_at.as_i64()),
            master_key_id: Some(key.id()),
            rm_identifier: Some(self.resource_manager_id),
            priority: field(grant.request.priority),
            creation_time: Some(grant.granted_at.as_i64()),
            log_aggregation_context: self
                .log_aggregation_context
                .as_deref()
                .map(wire::LogAggregationContext::from)
                .into(),
            node_label_expression: Some(String::from(&*grant.partition)),
            container_type: enumeration(if grant.is_am {
                ContainerType::APPLICATION_MASTER
            } else {
                ContainerType::TASK
            }),
            version: Some(grant.version.cast_signed()),
            allocation_request_id: Some(grant.request.request_id),
            ..Default::default()
        };
        identifier.set_class(grant.class);
        sign(&identifier, key, Self::KIND, node)
    }

    pub fn parse(identifier: &[u8], types: &ResourceTypes) -> Result<(Self, i32), Exception> {
        let identifier: wire::ContainerTokenIdentifier = parse(identifier, Self::KIND)?;
        let grant = ContainerGrant {
            id: identifier.container_id.decode(),
            node: identifier.nm_host_addr().parse().map_err(|_| unreadable(Self::KIND))?,
            user: identifier.app_submitter().into(),
            resources: identifier.resource.decode(types).map_err(|_| unreadable(Self::KIND))?,
            request: RequestKey {
                priority: identifier.priority.decode(),
                request_id: identifier.allocation_request_id(),
            },
            partition: identifier.node_label_expression().into(),
            is_am: identifier.container_type == enumeration(ContainerType::APPLICATION_MASTER),
            class: identifier.class(),
            version: identifier.version().cast_unsigned(),
            granted_at: Timestamp::from_i64(identifier.creation_time()),
        };
        let token = ContainerToken {
            grant,
            expires_at: Timestamp::from_i64(identifier.expiry_time_stamp()),
            resource_manager_id: identifier.rm_identifier(),
            log_aggregation_context: identifier
                .log_aggregation_context
                .as_ref()
                .map(|rules| rules.decode().into()),
        };
        Ok((token, identifier.master_key_id()))
    }
}

/// Java encodes an identifier afresh before it checks the signature, so the schema must list its
/// fields in the order of their numbers.
fn sign(identifier: &impl Message, key: &MasterKey, kind: &str, service: String) -> wire::Token {
    let identifier = identifier.write_to_bytes().expect("we set every required field");
    wire::Token {
        password: Some(key.password(&identifier).into()),
        identifier: Some(identifier),
        kind: Some(kind.to_owned()),
        service: Some(service),
        ..Default::default()
    }
}

fn parse<M: Message>(identifier: &[u8], kind: &str) -> Result<M, Exception> {
    M::parse_from_bytes(identifier).map_err(|_| unreadable(kind))
}

fn unreadable(kind: &str) -> Exception {
    ExceptionClass::INVALID_TOKEN.with(format_args!("The token is not a readable {kind}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use spinnery_records::{ApplicationId, ContainerClass, Priority, Resources};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_delegation_token_is_read_as_written_and_no_damage_to_it_panics(
            names: [String; 3],
            times: [u32; 2],
            sequence_number: i32,
            place: prop::sample::Index,
            byte: u8,
        ) {
            let [owner, renewer, real_user] = names;
            let [issued_at, max_date] = times.map(|time| Timestamp(time.into()));
            let token =
                RmDelegationToken { owner, renewer, real_user, issued_at, max_date, sequence_number };
            let mut identifier = token.sign(&MasterKey::new(7, b"k")).take_identifier();
            prop_assert_eq!(RmDelegationToken::parse(&identifier), Ok((token, 7)));
            *place.get_mut(&mut identifier) = byte;
            let _ = RmDelegationToken::parse(&identifier);
        }
    }

    fn container_token() -> ContainerToken {
        let attempt = ApplicationId { cluster_timestamp: 5, number: 1 }.attempt(2);
        let grant = ContainerGrant {
            id: attempt.container(0, 3),
            node: NodeId::new("n", 1),
            user: "u".into(),
            resources: Resources::new(64, 1),
            request: RequestKey { priority: Priority(7), request_id: 9 },
            partition: "".into(),
            is_am: false,
            class: ContainerClass::Guaranteed,
            version: 0,
            granted_at: Timestamp(10),
        };
        ContainerToken {
            grant,
            expires_at: Timestamp(20),
            resource_manager_id: 5,
            log_aggregation_context: None,
        }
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
    fn a_token_keeps_its_class_and_says_opportunistic_for_the_lower_tier() {
        let types = ResourceTypes::default();
        for (class, last_fields) in [
            (ContainerClass::Guaranteed, "680170007809"),
            (ContainerClass::Opportunistic, "680270007809"),
            (ContainerClass::BestEffort, "680270007809c03e01"),
        ] {
            let mut token = container_token();
            token.grant.class = class;
            let signed = token.sign(&MasterKey::new(4, b"k"), &types);
            assert!(hex::encode(signed.identifier()).ends_with(last_fields), "{class}");
            assert_eq!(ContainerToken::parse(signed.identifier(), &types), Ok((token, 4)));
        }
    }

    #[test]
    fn a_change_to_any_byte_breaks_the_signature() {
        let key = MasterKey::generate();
        let types = ResourceTypes::default();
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
