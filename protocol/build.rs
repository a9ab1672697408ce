//! Turns `proto/` into message types, each `rpc` line into an impl of `Call`, and the fields of
//! some messages into methods of `Writer`.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use protobuf::descriptor::field_descriptor_proto::Type;
use protobuf::descriptor::{FieldDescriptorProto, FileDescriptorSet};
use protobuf_codegen::{Codegen, Customize};

/// The messages that are made for every container.
const WRITTEN: [&str; 13] = [
    "AllocateReply",
    "ApplicationId",
    "AttemptId",
    "Container",
    "ContainerId",
    "ContainerStatus",
    "ContainerTokenIdentifier",
    "MasterTokenIdentifier",
    "NodeId",
    "NodeTokenIdentifier",
    "Priority",
    "Token",
    "TokenForNode",
];

/// The name by which Hadoop's peers know each of our services.
fn protocol_name(service: &str) -> Option<&'static str> {
    Some(match service {
        "Client" => "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB",
        "Master" => "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB",
        "Containers" => "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB",
        "Tracker" => "org.apache.hadoop.yarn.server.api.ResourceTrackerPB",
        "Admin" => "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB",
        "Failover" => "org.apache.hadoop.ha.HAServiceProtocol",
        _ => return None,
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut files = Vec::new();
    for entry in fs::read_dir("proto")? {
        files.push(entry?.path());
    }
    files.sort();

    Codegen::new()
        .pure()
        .include("proto")
        .inputs(&files)
        .customize(Customize::default().lite_runtime(true))
        .cargo_out_dir("wire")
        .run()?;

    let schema = protobuf_parse::Parser::new()
        .pure()
        .include("proto")
        .inputs(files)
        .file_descriptor_set()?;
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("calls.rs"), exports_and_calls(&schema)?)?;
    fs::write(out_dir.join("writers.rs"), writers(&schema)?)?;
    Ok(())
}

fn exports_and_calls(schema: &FileDescriptorSet) -> Result<String, Box<dyn Error>> {
    let mut code = String::new();
    for file in &schema.file {
        writeln!(code, "pub use generated::{}::*;", file.name().trim_end_matches(".proto"))?;
        for service in &file.service {
            let protocol = protocol_name(service.name())
                .ok_or_else(|| format!("name the protocol of service {}", service.name()))?;
            for method in &service.method {
                writeln!(
                    code,
                    "impl crate::Call for {request} {{
                        const PROTOCOL: &str = {protocol:?};
                        const METHOD: &str = {name:?};
                        type Reply = {reply};
                    }}",
                    request = method.input_type().trim_start_matches(".spinnery."),
                    reply = method.output_type().trim_start_matches(".spinnery."),
                    name = method.name(),
                )?;
            }
        }
    }
    Ok(code)
}

fn writers(schema: &FileDescriptorSet) -> Result<String, Box<dyn Error>> {
    let messages = schema.file.iter().flat_map(|file| &file.message_type);
    let mut code = String::new();
    for message in messages.filter(|message| WRITTEN.contains(&message.name())) {
        writeln!(code, "impl crate::Writer<'_, {}> {{", message.name())?;
        for field in &message.field {
            let (name, number, kind) = (field.name(), field.number(), rust_path(field));
            let (kind, how, value) = match field.type_() {
                Type::TYPE_INT32 => ("i32".into(), "integer", "value.into()"),
                Type::TYPE_INT64 => ("i64".into(), "integer", "value"),
                Type::TYPE_ENUM => (kind, "integer", "value as i64"),
                Type::TYPE_STRING => ("&str".into(), "octets", "value.as_bytes()"),
                Type::TYPE_BYTES => ("&[u8]".into(), "octets", "value"),
                Type::TYPE_MESSAGE => (format!("impl crate::Content<{kind}>"), "nested", "value"),
                other => return Err(format!("a Writer cannot write {name}, a {other:?}").into()),
            };
            let body = format!("self.{how}({number}, {value})");
            writeln!(code, "#[inline] pub fn {name}(self, value: {kind}) -> Self {{ {body} }}")?;
        }
        writeln!(code, "}}")?;
    }
    Ok(code)
}

/// `outer_name::Inner` for `.spinnery.OuterName.Inner`.
fn rust_path(field: &FieldDescriptorProto) -> String {
    let name = field.type_name().trim_start_matches(".spinnery.");
    let Some((outer, inner)) = name.split_once('.') else { return name.into() };
    let words =
        outer.chars().flat_map(|it| it.is_uppercase().then_some('_').into_iter().chain([it]));
    format!("{}::{inner}", String::from_iter(words.skip(1)).to_lowercase())
}
