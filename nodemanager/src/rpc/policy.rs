//! Service-level authorization: applies hadoop-policy.xml to the port for containers.

use std::net::IpAddr;

use spinnery_conf::security::{ServicePolicy, ServiceRule};
use spinnery_protocol::{Call, Exception, ExceptionClass, wire};
use spinnery_records::AttemptId;

use crate::tasks::blocking;

/// The port's only protocol.
const PROTOCOL: &str = wire::StartContainersRequest::PROTOCOL;

/// Who may connect to the port. It has no rule if service-level authorization is off.
pub struct AccessPolicy(Option<ServiceRule>);

impl AccessPolicy {
    /// Looks up the host names in the rules.
    pub async fn resolve(policy: Option<ServicePolicy>) -> Self {
        let Some(mut policy) = policy else { return AccessPolicy(None) };
        blocking(move || {
            for host in policy.resolve_hosts() {
                tracing::warn!(
                    host,
                    "a host in hadoop-policy.xml does not resolve, and matches nothing"
                );
            }
            AccessPolicy(policy.rule_of(PROTOCOL).cloned())
        })
        .await
    }

    /// As in `NMTokenIdentifier.getUser`, the caller's name is its attempt's id, and so it has no
    /// groups.
    pub fn check(&self, attempt: AttemptId, address: IpAddr) -> Result<(), Exception> {
        let Some(rule) = &self.0 else { return Ok(()) };
        if !rule.allows_user(&attempt.to_string(), &[]) {
            return Err(ExceptionClass::AUTHORIZATION.with(format_args!(
                "User {attempt} (auth:TOKEN) is not authorized for protocol {PROTOCOL}: denied by \
                 configured ACL; see {}",
                rule.key
            )));
        }
        if !rule.allows_address(address) {
            return Err(ExceptionClass::AUTHORIZATION.with(format_args!(
                "Host {address} is not authorized for protocol {PROTOCOL}; see \
                 security.containermanagement.protocol.hosts"
            )));
        }
        Ok(())
    }
}
