//! Generates the message types of `proto/`.

use protobuf_codegen::{Codegen, Customize};

fn main() {
    println!("cargo::rerun-if-changed=proto");
    Codegen::new()
        .pure()
        .include("proto")
        .inputs(["proto/hdfs.proto", "proto/name_node.proto", "proto/data_node.proto"])
        .customize(Customize::default().lite_runtime(true))
        .cargo_out_dir("wire")
        .run_from_script();
}
