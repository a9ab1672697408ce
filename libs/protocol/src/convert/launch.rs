//! Converts container launch contexts between wire messages and records.

use spinnery_records::{ApplicationAcls, LaunchContext, LocalResource, ResourceKind, ResourceUrl};

use crate::wire::application_aclmap::ApplicationAccessType;
use crate::wire::local_resource::LocalResourceType;
use crate::{Exception, ExceptionClass, enumeration, known, wire};

impl wire::ContainerLaunchContext {
    pub fn decode(&self) -> Result<LaunchContext, Exception> {
        let resources = self.local_resources.iter().map(|named| {
            let resource = named.value.decode().map_err(|error| {
                ExceptionClass::YARN
                    .with(format_args!("{error} for local resource {}", named.key()))
            })?;
            Ok((named.key().to_owned(), resource))
        });
        let environment = self.environment.iter();
        let service_data = self.service_data.iter();
        Ok(LaunchContext {
            resources: resources.collect::<Result<_, Exception>>()?,
            environment: environment
                .map(|entry| (entry.key().into(), entry.value().into()))
                .collect(),
            commands: self.command.clone(),
            credentials: self.tokens().to_vec(),
            service_data: service_data
                .map(|entry| (entry.key().into(), entry.value().into()))
                .collect(),
            acls: self.decode_acls(),
        })
    }

    pub fn decode_acls(&self) -> ApplicationAcls {
        let acl_for = |access| {
            let entry = self
                .application_acls
                .iter()
                .rfind(|entry| entry.access_type == enumeration(access));
            entry.map(|entry| entry.acl().to_owned())
        };
        ApplicationAcls {
            view: acl_for(ApplicationAccessType::VIEW_APP),
            modify: acl_for(ApplicationAccessType::MODIFY_APP),
        }
    }

    /// Sets a variable, in place of any earlier value.
    pub fn set_variable(&mut self, name: &str, value: String) {
        self.environment.retain(|entry| entry.key() != name);
        let key = Some(name.to_owned());
        let value = Some(value);
        self.environment.push(wire::StringStringMap { key, value, ..Default::default() });
    }
}

impl wire::ApplicationACLMap {
    pub fn list(acls: &ApplicationAcls) -> Vec<Self> {
        [
            (ApplicationAccessType::VIEW_APP, &acls.view),
            (ApplicationAccessType::MODIFY_APP, &acls.modify),
        ]
        .into_iter()
        .filter(|(_, acl)| acl.is_some())
        .map(|(access, acl)| Self {
            access_type: enumeration(access),
            acl: acl.clone(),
            ..Default::default()
        })
        .collect()
    }
}

impl wire::LocalResource {
    fn decode(&self) -> Result<LocalResource, &'static str> {
        let url = self.resource.as_ref().ok_or("Null resource URL")?;
        let kind = match known(self.type_).map_err(|_| "Null resource type")? {
            LocalResourceType::FILE => ResourceKind::File,
            LocalResourceType::ARCHIVE => ResourceKind::Archive,
            LocalResourceType::PATTERN => ResourceKind::Pattern(self.pattern.clone()),
        };
        Ok(LocalResource {
            url: url.decode(),
            kind,
            visibility: known(self.visibility).map_err(|_| "Null resource visibility")?.into(),
            timestamp: self.timestamp(),
            size: self.size(),
        })
    }
}

impl wire::URL {
    fn decode(&self) -> ResourceUrl {
        let mut authority = self.host().to_owned();
        if !authority.is_empty() {
            if let Some(user) = &self.user_info {
                authority = format!("{user}@{authority}");
            }
            if self.port() > 0 {
                authority = format!("{authority}:{}", self.port());
            }
        }
        ResourceUrl { scheme: self.scheme().to_owned(), authority, path: self.file().to_owned() }
    }
}
