//! Who may see or change an application.

use std::sync::Arc;

use spinnery_records::{Acl, ApplicationId};

use super::application::Application;
use super::{Core, Identity, Refusal};

/// The cluster-wide settings that decide who may see or change an application.
#[derive(Clone, Debug)]
pub struct Access {
    /// Whether `yarn.acl.enable` is set. Without it everyone may view and change every application.
    /// The admin ACL still holds; see `service::access`.
    pub is_enforced: bool,
    pub admins: Acl,
    /// Whether lists leave out the applications that the caller may not see.
    pub filters_lists: bool,
}

impl Access {
    pub const OPEN: Access =
        Access { is_enforced: false, admins: Acl::EVERYONE, filters_lists: false };

    pub fn is_admin(&self, caller: &Identity) -> bool {
        self.admins.allows(&caller.user, &caller.groups)
    }
}

/// What a user may do in one queue.
pub struct QueueRights {
    pub queue: Arc<str>,
    pub may_submit: bool,
    pub may_administer: bool,
}

impl Core {
    pub fn access(&self) -> &Access {
        &self.settings.access
    }

    pub fn queue_rights(&self, caller: &Identity) -> Vec<QueueRights> {
        let Identity { user, groups, .. } = caller;
        let rights = |queue: Arc<str>| QueueRights {
            may_submit: self.scheduler.may_submit(&queue, user, groups),
            may_administer: self.scheduler.may_administer(&queue, user, groups),
            queue,
        };
        self.scheduler.queue_paths("root").into_iter().map(rights).collect()
    }

    /// Refuses a caller who may not view the application, for what is kept outside the core.
    pub fn check_may_view(&self, caller: &Identity, id: ApplicationId) -> Result<(), Refusal> {
        self.viewable(caller, id).map(drop)
    }

    pub(super) fn may_view(&self, caller: &Identity, application: &Application) -> bool {
        self.is_allowed(caller, application, &application.viewers)
    }

    /// Returns the application if the caller may view it.
    pub(super) fn viewable(
        &self,
        caller: &Identity,
        id: ApplicationId,
    ) -> Result<&Application, Refusal> {
        let application = self.application(id)?;
        (self.may_view(caller, application).then_some(application))
            .ok_or_else(|| Refusal::MayNotView(caller.user.clone(), id))
    }

    /// Returns the application if the caller may change it.
    pub(super) fn modifiable(
        &self,
        caller: &Identity,
        id: ApplicationId,
    ) -> Result<&Application, Refusal> {
        let application = self.application(id)?;
        (self.is_allowed(caller, application, &application.modifiers).then_some(application))
            .ok_or_else(|| Refusal::MayNotModify(caller.user.clone(), id))
    }

    fn is_allowed(&self, caller: &Identity, application: &Application, acl: &Acl) -> bool {
        let Identity { user, groups, .. } = caller;
        !self.settings.access.is_enforced
            || *user == application.context.user
            || self.settings.access.is_admin(caller)
            || acl.allows(user, groups)
            || self.scheduler.may_administer(&application.queue, user, groups)
    }
}
