//! Reads the launch context of a submitted ApplicationMaster.
//!
//! It is stored, and sent to the NodeManager, in Hadoop's encoding whichever way it has come. So
//! this is the one part of a REST request that becomes a protobuf message.

use percent_encoding::percent_decode_str;
use protobuf::{EnumOrUnknown, Message};
use spinnery_protocol::security::{Credentials, read_token, token_text};
use spinnery_protocol::wire::container_launch_context::StringLocalResourceMap;
use spinnery_protocol::{field, wire};
use spinnery_records::ApplicationAcls;
use spinnery_web::rest::{Input, RestError};

use crate::core::EncodedLaunchContext;

/// Returns the encoded context, and the application's ACLs, which Hadoop keeps within it.
pub fn read(input: &Input) -> Result<(EncodedLaunchContext, ApplicationAcls), RestError> {
    let context = launch_context(input)?;
    let bytes = context.write_to_bytes().map_err(RestError::bad_request)?;
    Ok((EncodedLaunchContext(bytes.into()), context.decode_acls()))
}

/// REST and RPC have the same names for an enumeration's values.
fn named<E: protobuf::Enum>(what: &str, name: &str) -> Result<E, RestError> {
    E::from_str(&name.trim().to_uppercase()).ok_or_else(|| {
        RestError::bad_request(format_args!("Invalid {what}: {name}, valid are: {:?}", E::VALUES))
    })
}

fn launch_context(input: &Input) -> Result<wire::ContainerLaunchContext, RestError> {
    let mut context = wire::ContainerLaunchContext::new();
    for (name, entry) in input.entries("local-resources")? {
        let resource = entry.part("value").as_ref().map(local_resource).transpose()?;
        let name = Some(name);
        let resource = resource.into();
        context.local_resources.push(StringLocalResourceMap {
            key: name,
            value: resource,
            ..Default::default()
        });
    }
    for (key, entry) in input.entries("environment")? {
        let key = Some(key);
        let value = entry.text("value")?;
        context.environment.push(wire::StringStringMap { key, value, ..Default::default() });
    }
    for (key, entry) in input.entries("service-data")? {
        let key = Some(key);
        let value = Some(bytes_of(&entry)?);
        context.service_data.push(wire::StringBytesMap { key, value, ..Default::default() });
    }
    for (key, entry) in input.entries("application-acls")? {
        let access = Some(EnumOrUnknown::new(named("access type", &key)?));
        let acl = entry.text("value")?;
        context.application_acls.push(wire::ApplicationACLMap {
            access_type: access,
            acl,
            ..Default::default()
        });
    }
    if let Some(commands) = input.part("commands") {
        context.command = commands.texts("command")?;
    }
    context.tokens = input.part("credentials").as_ref().map(credentials).transpose()?;
    context.decode().map_err(RestError::bad_request)?;
    Ok(context)
}

fn local_resource(input: &Input) -> Result<wire::LocalResource, RestError> {
    let required_text = |name| input.required::<String>(name);
    Ok(wire::LocalResource {
        resource: field(url(&required_text("resource")?)?),
        type_: Some(EnumOrUnknown::new(named("resource type", &required_text("type")?)?)),
        visibility: Some(EnumOrUnknown::new(named("visibility", &required_text("visibility")?)?)),
        size: input.parsed("size")?,
        timestamp: Some(input.required("timestamp")?),
        pattern: input.text("pattern")?,
        ..Default::default()
    })
}

fn url(text: &str) -> Result<wire::URL, RestError> {
    let decoded = |path: &str| Some(percent_decode_str(path).decode_utf8_lossy().into_owned());
    if text.starts_with('/') {
        return Ok(wire::URL { file: decoded(text), port: Some(-1), ..Default::default() });
    }
    let url = url::Url::parse(text)
        .map_err(|error| RestError::bad_request(format_args!("{text} is not a URL: {error}")))?;
    Ok(wire::URL {
        scheme: Some(url.scheme().to_owned()),
        user_info: Some(url.username().to_owned()).filter(|user| !user.is_empty()),
        host: url.host_str().map(str::to_owned),
        port: Some(url.port().map_or(-1, i32::from)),
        file: decoded(url.path()),
        ..Default::default()
    })
}

fn credentials(input: &Input) -> Result<Vec<u8>, RestError> {
    let mut credentials = Credentials::default();
    for (alias, entry) in input.entries("tokens")? {
        let token = read_token(&mut &bytes_of(&entry)?[..]).map_err(|cause| {
            RestError::bad_request(format_args!("Could not parse credentials data: {cause}"))
        })?;
        credentials.tokens.insert(alias, token);
    }
    for (alias, entry) in input.entries("secrets")? {
        credentials.secrets.insert(alias, bytes_of(&entry)?);
    }
    Ok(credentials.to_bytes())
}

fn bytes_of(entry: &Input) -> Result<Vec<u8>, RestError> {
    token_text::decode_base64(entry.required::<String>("value")?.as_bytes())
        .ok_or_else(|| RestError::bad_request("Service data, tokens and secrets must be in Base64"))
}
