//! Who may try which operation, and the audit of each such attempt.

use std::fmt::Display;
use std::sync::Arc;

use spinnery_conf::ResourceManagerSettings;

use super::audit::AuditEvent;
use super::{AuthMethod, Caller, Interface, Result, ServiceError};
use crate::configuration::Configuration;

/// An operation that not everyone may try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    NewApplication,
    Submit,
    Kill,
    FailAttempt,
    Signal,
    Move,
    SetPriority,
    SetDeadline,
    GetToken,
    RenewToken,
    CancelToken,
    RefreshQueues,
    RefreshMaxPriority,
    RefreshAdminAcls,
    RefreshServiceAcls,
    RefreshProxyUsers,
    RefreshGroups,
    RefreshNodes,
    RefreshNodeSizes,
    ListDecommissioningNodes,
    AddLabels,
    RemoveLabels,
    ReplaceLabels,
    ResizeNodes,
    ReleaseApplications,
    CheckInvariants,
    TransitionToActive,
    TransitionToStandby,
}

impl Operation {
    /// The name of its RPC method, which the audit log shows for REST too.
    pub fn name(self) -> &'static str {
        match self {
            Self::NewApplication => "getNewApplication",
            Self::Submit => "submitApplication",
            Self::Kill => "forceKillApplication",
            Self::FailAttempt => "failApplicationAttempt",
            Self::Signal => "signalToContainer",
            Self::Move => "moveApplicationAcrossQueues",
            Self::SetPriority => "updateApplicationPriority",
            Self::SetDeadline => "updateApplicationTimeouts",
            Self::GetToken => "getDelegationToken",
            Self::RenewToken => "renewDelegationToken",
            Self::CancelToken => "cancelDelegationToken",
            Self::RefreshQueues => "refreshQueues",
            Self::RefreshMaxPriority => "refreshClusterMaxPriority",
            Self::RefreshAdminAcls => "refreshAdminAcls",
            Self::RefreshServiceAcls => "refreshServiceAcls",
            Self::RefreshProxyUsers => "refreshSuperUserGroupsConfiguration",
            Self::RefreshGroups => "refreshUserToGroupsMappings",
            Self::RefreshNodes => "refreshNodes",
            Self::RefreshNodeSizes => "refreshNodesResources",
            Self::ListDecommissioningNodes => "checkForDecommissioningNodes",
            Self::AddLabels => "addToClusterNodeLabels",
            Self::RemoveLabels => "removeFromClusterNodeLabels",
            Self::ReplaceLabels => "replaceLabelsOnNodes",
            Self::ResizeNodes => "updateNodeResource",
            Self::ReleaseApplications => "spinneryReleaseApplications",
            Self::CheckInvariants => "spinneryCheckInvariants",
            Self::TransitionToActive => "transitionToActive",
            Self::TransitionToStandby => "transitionToStandby",
        }
    }

    /// The name by which a denial calls it: Hadoop's, or that of the `rmadmin` flag.
    pub(super) fn name_in_denial(self) -> &'static str {
        match self {
            Self::ReplaceLabels => "replaceLabelsOnNode",
            Self::ReleaseApplications => "releaseApplications",
            Self::CheckInvariants => "checkInvariants",
            other => other.name(),
        }
    }

    /// An operation is for administrators unless it is listed here.
    fn is_for_administrators(self) -> bool {
        use Operation::*;
        !matches!(
            self,
            NewApplication
                | Submit
                | Kill
                | FailAttempt
                | Signal
                | Move
                | SetPriority
                | SetDeadline
                | GetToken
                | RenewToken
                | CancelToken
        )
    }
}

/// The rules that depend only on the caller and the configuration. The core applies the ACLs of
/// applications and queues afterwards.
#[derive(Clone)]
pub struct AccessControl {
    configuration: Arc<Configuration>,
}

impl AccessControl {
    pub fn new(configuration: Arc<Configuration>) -> Self {
        AccessControl { configuration }
    }

    /// Passes on the result of a check that is made before the operation, such as decoding or
    /// finding the application. An error is audited as a refusal. If the caller may not try the
    /// operation at all, that denial replaces the error.
    pub fn audit_if_refused<T, E: From<ServiceError> + Display>(
        &self,
        caller: &Caller,
        operation: Operation,
        subject: impl Display,
        request: Result<T, E>,
    ) -> Result<T, E> {
        match request {
            Ok(request) => Ok(request),
            Err(error) => self.begin(caller, operation, subject, "")?.finish(Err(error)),
        }
    }

    /// Does `work` if the caller may try the operation, and audits the outcome either way.
    pub(super) async fn run<T>(
        &self,
        caller: &Caller,
        operation: Operation,
        subject: impl Display,
        detail: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let event = self.begin(caller, operation, subject, detail)?;
        event.finish(work.await)
    }

    /// Audits a denial, or else returns the audit event for the operation to finish.
    pub(super) fn begin(
        &self,
        caller: &Caller,
        operation: Operation,
        subject: impl Display,
        detail: &str,
    ) -> Result<AuditEvent> {
        let event = AuditEvent::by(caller, operation.name()).about(subject, detail);
        match self.authorize(caller, operation) {
            Ok(()) => Ok(event),
            Err(denial) => event.finish(Err(denial)),
        }
    }

    /// Decides without an audit line, for the operations that change nothing.
    pub(super) fn authorize(&self, caller: &Caller, operation: Operation) -> Result<()> {
        let settings = self.configuration.current();
        authorize_method(&settings, caller, operation)?;
        if caller.interface() == Interface::Rest {
            authorize_rest(&settings, caller, operation)?;
        }
        // As in Hadoop, the admin ACL holds whether or not `yarn.acl.enable` is set.
        let is_administrator = settings.admin_acl.allows(caller.user(), &caller.identity().groups);
        if operation.is_for_administrators() && !is_administrator {
            let user = Arc::clone(caller.user());
            return Err(ServiceError::NotAdministrator { user, operation });
        }
        Ok(())
    }
}

/// Refuses a caller who has not proved enough for the operation.
fn authorize_method(
    settings: &ResourceManagerSettings,
    caller: &Caller,
    operation: Operation,
) -> Result<()> {
    // A token that could fetch or renew tokens would never run out.
    let token_verb = match operation {
        Operation::GetToken => Some("issued"),
        Operation::RenewToken => Some("renewed"),
        Operation::CancelToken => Some("cancelled"),
        _ => None,
    };
    if let Some(verb) = token_verb
        && caller.method() != AuthMethod::Kerberos
    {
        return Err(ServiceError::TokenDenied(format!(
            "Delegation Token can be {verb} only with kerberos authentication"
        )));
    }
    if settings.security.kerberos.is_some() && caller.method() == AuthMethod::Simple {
        return Err(ServiceError::Unauthenticated(format!(
            "This cluster uses Kerberos, so {} needs a ticket or a delegation token",
            operation.name()
        )));
    }
    Ok(())
}

fn authorize_rest(
    settings: &ResourceManagerSettings,
    caller: &Caller,
    operation: Operation,
) -> Result<()> {
    let is_anonymous = caller.method() == AuthMethod::Simple
        && **caller.real_user().unwrap_or(caller.user()) == *settings.rest.anonymous_user;
    // Workflow engines such as Airflow kill a job without giving a name. Without ACLs any name
    // would do, so a refusal would protect nothing and leave the job running beside its retry. With
    // ACLs, the site must have chosen the static user, whose rights then decide: Hadoop's default
    // lists let everyone, `dr.who` included, kill everything.
    let is_open_to_anonymous = operation == Operation::Kill
        && caller.real_user().is_none()
        && (!settings.acls_enabled || settings.rest.is_anonymous_user_chosen);
    if is_anonymous && !is_open_to_anonymous {
        return Err(ServiceError::Anonymous);
    }
    let is_submission = matches!(operation, Operation::NewApplication | Operation::Submit);
    if is_submission && !settings.rest.takes_submissions {
        return Err(ServiceError::RestSubmissionDisabled);
    }
    Ok(())
}
