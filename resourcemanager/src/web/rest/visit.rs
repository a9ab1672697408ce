//! Who calls, and the way from a request to the RPC handler that carries it out.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use spinnery_protocol::rpc::ClaimedUser;
use spinnery_protocol::{Call, Exception, ExceptionClass, wire};
use spinnery_records::ApplicationId;
use spinnery_web::callers::RestCaller;
use spinnery_web::rest::{Format, Parameters, RestError};

use crate::Cluster;
use crate::audit::Deed;
use crate::core::{ApplicationReport, Caller, Refusal};

pub struct PageRequest {
    pub cluster: Arc<Cluster>,
    pub caller: Caller,
    pub format: Format,
    pub parameters: Parameters,
    is_anonymous: bool,
    acts_for_another: bool,
    /// What the audit log says a change is about, if it never gets to the core.
    path: String,
}

impl FromRequestParts<Arc<Cluster>> for PageRequest {
    type Rejection = RestError;

    async fn from_request_parts(
        parts: &mut Parts,
        cluster: &Arc<Cluster>,
    ) -> Result<Self, RestError> {
        let visitor = RestCaller::from_request_parts(parts, cluster).await?;
        let settings = &cluster.settings.rest;
        let parameters = Parameters::of(&parts.uri);
        let own_name = visitor.name_under(&settings.viewers)?;
        let is_anonymous = own_name == settings.anonymous_user;
        let acts_for_another = visitor.acts_for.is_some();
        let (name, proxy) = match visitor.acts_for {
            Some(other) => (other, Some(own_name)),
            None => (own_name, None),
        };
        let claim = ClaimedUser { name, proxy, address: visitor.address };
        Ok(PageRequest {
            caller: cluster.users.admit(claim).await.map_err(RestError::forbidden)?,
            cluster: Arc::clone(cluster),
            format: Format::accepted_in(&parts.headers),
            path: parts.uri.path().to_owned(),
            parameters,
            is_anonymous,
            acts_for_another,
        })
    }
}

impl PageRequest {
    pub async fn report(&self, id: ApplicationId) -> Result<ApplicationReport, RestError> {
        let caller = self.caller.clone();
        Ok(self.cluster.read_about(id, move |core| core.application_report(&caller, id)).await?)
    }

    /// Has `handler` make a change, with its checks of access and its line in the audit log. A
    /// request that could not be read gets its line too.
    pub async fn change<Port, C: Call, Handling>(
        &self,
        port: fn(Arc<Cluster>) -> Port,
        handler: fn(Arc<Port>, Caller, C) -> Handling,
        request: Result<C, RestError>,
    ) -> Result<C::Reply, RestError>
    where
        Handling: Future<Output = Result<C::Reply, Exception>>,
    {
        let Caller { user, address, .. } = &self.caller;
        let deed = Deed::new(Arc::clone(user), *address, "rest", C::METHOD).about(&self.path);
        let work = async {
            if self.is_anonymous && !self.is_open_to_anonymous::<C>() {
                return Err(RestError::forbidden(
                    "The default static user cannot carry out this operation. \
                     Say who you are with ?user.name=NAME.",
                ));
            }
            let port = Arc::new(port(Arc::clone(&self.cluster)));
            let handling = handler(port, self.caller.clone(), request?);
            handling.await.map_err(fault_of)
        };
        deed.record(Some(&self.cluster.core), work).await
    }

    /// Workflow engines such as Airflow kill a job without giving a name. Without access lists any
    /// name would do, so a refusal would protect nothing and leave the job running beside its
    /// retry. With them, the site must have chosen the static user, whose rights then decide:
    /// Hadoop's default lists let everyone, `dr.who` included, kill everything.
    fn is_open_to_anonymous<C: Call>(&self) -> bool {
        let settings = &self.cluster.settings;
        C::METHOD == wire::KillApplicationRequest::METHOD
            && !self.acts_for_another
            && (!settings.acls_enabled || settings.rest.is_anonymous_user_chosen)
    }
}

fn fault_of(exception: Exception) -> RestError {
    let is = |classes: &[ExceptionClass]| classes.contains(&exception.class);
    let denial = exception.message.strip_prefix(ExceptionClass::ACCESS_CONTROL.name());
    if let Some(reason) = denial {
        RestError::forbidden(reason.trim_start_matches(": "))
    } else if is(&[
        ExceptionClass::APPLICATION_NOT_FOUND,
        ExceptionClass::ATTEMPT_NOT_FOUND,
        ExceptionClass::CONTAINER_NOT_FOUND,
    ]) {
        RestError::not_found(exception)
    } else if is(&[ExceptionClass::RETRIABLE]) {
        RestError::unavailable(exception)
    } else {
        RestError::bad_request(exception)
    }
}

impl From<Refusal> for RestError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::UnknownApplication(id) => {
                RestError::not_found(format_args!("app with id: {id} not found"))
            }
            Refusal::MayNotView(..) => RestError::forbidden(refusal),
            refusal => fault_of(refusal.into()),
        }
    }
}
