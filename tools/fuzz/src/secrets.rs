//! The fuzz target `credentials`: Hadoop's credentials files and token identifiers.

use spinnery_protocol::security::{AmRmToken, ContainerToken, Credentials, MasterKey, NmToken};
use spinnery_records::{ContainerGrant, ContainerId, NodeId, ResourceTypes, Resources, Timestamp};

use crate::calls::APPLICATION;

pub fn run(input: &[u8]) -> bool {
    let credentials = Credentials::parse(input).inspect(|credentials| {
        let again = Credentials::parse(&credentials.to_bytes()).expect("we read what we write");
        assert_eq!(again.to_bytes(), credentials.to_bytes());
    });
    credentials.is_ok()
        | AmRmToken::parse(input).is_ok()
        | NmToken::parse(input).is_ok()
        | ContainerToken::parse(input, &ResourceTypes::default()).is_ok()
}

pub fn samples() -> Vec<Vec<u8>> {
    let key = MasterKey::new(1, b"secret");
    let attempt = APPLICATION.attempt(1);
    let node = NodeId::new("localhost", 8041);
    let user = "alice";
    let grant = ContainerGrant {
        id: ContainerId { attempt, number: 2 },
        node: node.clone(),
        user: user.into(),
        resources: Resources::new(1024, 1),
        request: Default::default(),
        partition: "gpu".into(),
        is_am: false,
        class: spinnery_records::ContainerClass::Guaranteed,
        version: 0,
        granted_at: Timestamp(1),
    };
    let container = ContainerToken {
        grant,
        expires_at: Timestamp(2),
        resource_manager_id: 3,
        log_aggregation_context: None,
    };
    let tokens = [
        AmRmToken { attempt }.sign(&key),
        NmToken { attempt, node, user: user.into() }.sign(&key),
        container.sign(&key, &ResourceTypes::default()),
    ];
    let credentials = Credentials {
        tokens: [("alias".to_owned(), tokens[0].clone())].into(),
        secrets: [("name".to_owned(), b"secret".to_vec())].into(),
    };
    let identifiers = tokens.iter().map(|token| token.identifier().to_vec());
    identifiers.chain([credentials.to_bytes(), b"HDTS\x01\0".to_vec()]).collect()
}
