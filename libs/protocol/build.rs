//! Turns `proto/` into message types, and each `rpc` line into an impl of `Call`.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use protobuf::descriptor::FileDescriptorSet;
use protobuf_codegen::{Codegen, Customize};

/// The name by which Hadoop's peers know each of our services.
fn protocol_name(service: &str) -> Option<&'static str> {
    Some(match service {
        "ApplicationClientProtocolService" => {
            "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
        }
        "ApplicationMasterProtocolService" => {
            "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
        }
        "ContainerManagementProtocolService" => {
            "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
        }
        "DistributedSchedulingAMProtocolService" => {
            "org.apache.hadoop.yarn.server.api.DistributedSchedulingAMProtocolPB"
        }
        "ResourceTrackerService" => "org.apache.hadoop.yarn.server.api.ResourceTrackerPB",
        "ResourceManagerAdministrationProtocolService" => {
            "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB"
        }
        "HAServiceProtocolService" => "org.apache.hadoop.ha.HAServiceProtocol",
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
                        type Response = {response};
                    }}",
                    request = method.input_type().trim_start_matches(".spinnery."),
                    response = method.output_type().trim_start_matches(".spinnery."),
                    name = method.name(),
                )?;
            }
        }
    }
    Ok(code)
}
