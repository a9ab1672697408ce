use spinnery_records::{ApplicationAcls, LaunchContext, LocalResource, ResourceKind, ResourceUrl};

use crate::wire::application_acl::Access;
use crate::wire::local_resource::Kind;
use crate::{Exception, ExceptionClass, enumeration, known, wire};

impl wire::LaunchContext {
    pub fn decode(&self) -> Result<LaunchContext, Exception> {
        let resources = self.resources.iter().map(|named| {
            let resource = named.resource.decode().map_err(|error| {
                ExceptionClass::YARN
                    .with(format_args!("{error} for local resource {}", named.name()))
            })?;
            Ok((named.name().to_owned(), resource))
        });
        let environment = self.environment.iter();
        let service_data = self.service_data.iter();
        Ok(LaunchContext {
            resources: resources.collect::<Result<_, Exception>>()?,
            environment: environment
                .map(|entry| (entry.key().into(), entry.value().into()))
                .collect(),
            commands: self.commands.clone(),
            credentials: self.credentials().to_vec(),
            service_data: service_data
                .map(|entry| (entry.key().into(), entry.value().into()))
                .collect(),
            acls: self.decode_acls(),
        })
    }

    pub fn decode_acls(&self) -> ApplicationAcls {
        let acl_for = |access| {
            let entry = self.acls.iter().rfind(|entry| entry.access == enumeration(access));
            entry.map(|entry| entry.acl().to_owned())
        };
        ApplicationAcls { view: acl_for(Access::VIEW_APP), modify: acl_for(Access::MODIFY_APP) }
    }

    /// Sets a variable, in place of any earlier value.
    pub fn set_variable(&mut self, name: &str, value: String) {
        self.environment.retain(|entry| entry.key() != name);
        let (key, value) = (Some(name.to_owned()), Some(value));
        self.environment.push(wire::TextEntry { key, value, ..Default::default() });
    }
}

impl wire::ApplicationAcl {
    pub fn list(acls: &ApplicationAcls) -> Vec<Self> {
        [(Access::VIEW_APP, &acls.view), (Access::MODIFY_APP, &acls.modify)]
            .into_iter()
            .filter(|(_, acl)| acl.is_some())
            .map(|(access, acl)| Self {
                access: enumeration(access),
                acl: acl.clone(),
                ..Default::default()
            })
            .collect()
    }
}

impl wire::LocalResource {
    fn decode(&self) -> Result<LocalResource, &'static str> {
        let url = self.url.as_ref().ok_or("Null resource URL")?;
        let kind = match known(self.kind).map_err(|_| "Null resource type")? {
            Kind::FILE => ResourceKind::File,
            Kind::ARCHIVE => ResourceKind::Archive,
            Kind::PATTERN => ResourceKind::Pattern(self.pattern.clone()),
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

impl wire::Url {
    fn decode(&self) -> ResourceUrl {
        let mut authority = self.host().to_owned();
        if !authority.is_empty() {
            if let Some(user) = &self.user {
                authority = format!("{user}@{authority}");
            }
            if self.port() > 0 {
                authority = format!("{authority}:{}", self.port());
            }
        }
        ResourceUrl { scheme: self.scheme().to_owned(), authority, path: self.path().to_owned() }
    }
}
