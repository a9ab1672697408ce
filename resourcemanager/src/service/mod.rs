//! The service layer: every operation of the ResourceManager, as a typed function.
//!
//! RPC, REST and the pages decode a request, call a function here, and encode its result. No
//! HTTP type and no protobuf message but a signed token enters this layer, and every failure is a
//! [`ServiceError`], which each interface maps to its own exceptions or status codes.
//!
//! A user's request passes three steps:
//!
//! 1. [`Authenticator`] turns a connection or an HTTP request into a [`Caller`]. Over RPC,
//!    [`ServiceAuthorizer`] then applies hadoop-policy.xml.
//! 2. [`AccessControl`] decides whether that caller may try the [`Operation`], and writes the line
//!    of the audit log.
//! 3. The service checks the arguments and calls the core. The ACLs of applications and queues are
//!    checked there, in the same step as the change, because only the core has them.
//!
//! | Service | Hadoop's counterpart |
//! |---|---|
//! | [`ApplicationService`], [`ReportService`], [`TokenService`] | `ClientRMService` |
//! | [`AdminService`], [`HaService`] | `AdminService` |
//! | [`AmService`] | `ApplicationMasterService` |
//! | [`NodeService`] | `ResourceTrackerService` |

mod access;
mod admin;
mod am;
mod applications;
mod audit;
mod authentication;
mod error;
mod groups;
mod ha;
mod job_tokens;
mod node_principals;
mod nodes;
mod policy;
mod racks;
mod reports;
mod submission;
mod tokens;
mod urls;

use std::sync::Arc;

pub use access::{AccessControl, Operation};
pub use admin::{AdminService, NodeLabel, NodeLabelAssignment, RefreshNodesMode};
pub use am::AmService;
pub use applications::ApplicationService;
pub use audit::{AUDIT_TARGET, audit_foreign_origin};
pub use authentication::{AuthMethod, Authenticator, Caller, Claim, Interface};
pub use error::ServiceError;
pub use ha::{HaService, HaState, RequestSource};
pub use job_tokens::{feed_renewer, start_renewer};
pub use node_principals::NodePrincipals;
pub use nodes::NodeService;
pub use policy::{PolicySubject, ServiceAuthorizer};
pub use reports::{
    ClusterInfo, ReportService, callable_am_of, queue_and_ancestors, remaining_lifetime_seconds,
    unmanaged_am_of,
};
use spinnery_tls::CertificateAuthority;
pub use submission::SubmissionRequest;
pub use tokens::TokenService;
pub use urls::{NOT_AVAILABLE, WebUrls, base_url};

use crate::renewal::TokenRenewer;

/// The most that a name, a host, a label or a URL may take.
const MAX_TEXT_BYTES: usize = 16 * 1024;

type Result<T, E = ServiceError> = std::result::Result<T, E>;

/// The services that users call, during one term as the active ResourceManager.
pub struct Services {
    pub authenticator: Arc<Authenticator>,
    pub access: AccessControl,
    pub applications: ApplicationService,
    pub admin: AdminService,
    pub reports: ReportService,
    pub tokens: Arc<TokenService>,
    /// The renewer of jobs' tokens. Absent under simple authentication.
    pub renewer: Option<Arc<TokenRenewer>>,
    /// Absent unless ApplicationMasters get certificates.
    pub certificate_authority: Option<Arc<CertificateAuthority>>,
}

/// Refuses text that is too long to keep, and to send to every reader of a report.
fn check_length(what: &str, text: &str) -> Result<()> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(ServiceError::Invalid(format!(
            "The {what} has {} bytes; the limit is {MAX_TEXT_BYTES}",
            text.len()
        )));
    }
    Ok(())
}
