//! Only what the ResourceManager has signed for this node, application and user is obeyed.

use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::security::{ContainerToken, MasterKey, NmToken};
use spinnery_protocol::{ExceptionClass, enumeration, field, wire};
use spinnery_records::{ApplicationId, AttemptId, NodeId, ResourceTypes, Timestamp};
use spinnery_security::sasl::Protections;

use crate::rig::{ATTEMPT, Job, Site, USER, assert_has, first_failure, refusal};

const OTHER_APPLICATION: AttemptId =
    AttemptId { application: ApplicationId { cluster_timestamp: 1, number: 2 }, number: 1 };

#[tokio::test]
async fn a_container_token_is_checked_in_every_respect() {
    let rig = Site::default().start().await;
    let job = Job::script("true");
    let altered = |change: fn(&mut ContainerToken)| {
        let mut token = rig.grant(job.size);
        change(&mut token);
        rig.sign(&token)
    };
    let signed_by = |key| rig.grant(job.size).sign(&key, &ResourceTypes::default());
    let key_id = rig.manager.state().container_key.id();
    let used = altered(|_| {});
    rig.try_start(used.clone(), &job).await.unwrap();
    let ended = rig.ended(ATTEMPT.container(0, 1)).await;
    rig.manager.state().next_reply.containers_to_be_removed_from_nm.push(ended.id.into());
    rig.next_heartbeat().await;

    let forged = ExceptionClass::INVALID_TOKEN;
    let yarn = ExceptionClass::YARN;
    let garbled = wire::Token { identifier: Some(vec![0xff; 9]), ..used.clone() };
    let cases = [
        (used, &yarn, "Attempt to relaunch the same container"),
        (garbled, &forged, "not a readable"),
        (signed_by(MasterKey::new(key_id, b"guess")), &forged, "Invalid container token"),
        (signed_by(MasterKey::new(key_id ^ 1, b"guess")), &forged, "illegally generated"),
        (
            altered(|token| token.grant.node.port ^= 1),
            &forged,
            "not valid for current Node manager",
        ),
        (altered(|token| token.expires_at = Timestamp(1)), &yarn, "This token is expired"),
        (
            altered(|token| token.grant.id.attempt = OTHER_APPLICATION),
            &yarn,
            "issued for application attempt",
        ),
        (altered(|token| token.grant.user = "bob".into()), &yarn, "issued for user bob"),
        (
            altered(|token| token.resource_manager_id += 1),
            &ExceptionClass::INVALID_CONTAINER,
            "previous RM",
        ),
    ];
    for (token, class, expected) in cases {
        let refusal = rig.try_start(token, &job).await.unwrap_err();
        assert_has(&refusal.message, expected);
        assert_eq!(refusal.class, *class, "{expected}");
    }
}

#[tokio::test]
async fn a_caller_needs_this_nodes_token() {
    let rig = Site::default().start().await;
    let key = rig.manager.state().node_key.clone();
    let token = |node, key: &MasterKey| {
        Login::Token(
            NmToken { attempt: ATTEMPT, node, user: USER.into() }.sign(key),
            Protections::default(),
        )
    };
    let logins = [
        Login::User(USER.to_owned()),
        token(rig.node(), &MasterKey::new(key.id(), b"guess")),
        token(rig.node(), &key.successor()),
        token(NodeId::new("127.0.0.2", rig.node().port), &key),
    ];
    for login in logins {
        let refusal = refusal(
            Client::new(rig.node(), login)
                .call(&wire::StopContainersRequest::default())
                .await
                .unwrap_err(),
        );
        assert_ne!(refusal.message, "");
    }
    rig.call(&wire::StopContainersRequest::default()).await.unwrap();
}

#[tokio::test]
async fn another_application_cannot_touch_a_container_but_a_later_attempt_can() {
    let rig = Site::default().start().await;
    let id = rig.start_ready(&Job::script("echo ready; sleep 600")).await;
    let stop = wire::StopContainersRequest { container_id: vec![id.into()], ..Default::default() };
    let ask =
        wire::GetContainerStatusesRequest { container_id: vec![id.into()], ..Default::default() };
    let signal = enumeration(wire::SignalContainerCommand::FORCEFUL_SHUTDOWN);
    let kill = wire::SignalContainerRequest {
        container_id: field(id),
        command: signal,
        ..Default::default()
    };
    let mut other_application = rig.client(OTHER_APPLICATION);
    let refusals = [
        first_failure(&other_application.call(&stop).await.unwrap().failed_requests).unwrap_err(),
        first_failure(&other_application.call(&ask).await.unwrap().failed_requests).unwrap_err(),
        refusal(other_application.call(&kill).await.unwrap_err()),
    ];
    refusals.iter().for_each(|refusal| assert_has(&refusal.message, "non-application container"));
    assert_has(
        &rig.status(ATTEMPT.container(0, 99)).await.unwrap_err().message,
        "is not handled by",
    );

    rig.client(ATTEMPT.application.attempt(2)).call(&stop).await.unwrap();
    assert_eq!(rig.ended(id).await.exit_status.0, -105);
}

#[tokio::test]
async fn keys_last_for_one_roll_but_an_am_keeps_the_one_that_it_started_with() {
    let rig = Site::default().start().await;
    let job = Job::script("sleep 600");
    let roll = async || {
        {
            let state = &mut *rig.manager.state();
            state.node_key = state.node_key.successor();
            state.container_key = state.container_key.successor();
        }
        rig.next_heartbeat().await;
    };
    let mut old_am = rig.client(ATTEMPT);
    let mut old_other_application = rig.client(OTHER_APPLICATION);
    let old_token = rig.sign(&rig.grant(job.size));
    let id = rig.start(&job).await;
    roll().await;
    // Refused for its age, and so known to be genuine.
    let mut expired = rig.grant(job.size);
    expired.expires_at = Timestamp(1);
    let expired = rig.sign(&expired);
    roll().await;
    assert_has(&rig.try_start(expired, &job).await.unwrap_err().message, "expired");
    assert_has(&rig.try_start(old_token, &job).await.unwrap_err().message, "illegally generated");

    let stop = wire::StopContainersRequest { container_id: vec![id.into()], ..Default::default() };
    assert_eq!(
        refusal(old_other_application.call(&stop).await.unwrap_err()).class,
        ExceptionClass::INVALID_TOKEN
    );
    assert_eq!(old_am.call(&stop).await.unwrap().succeeded_requests.len(), 1);
}
