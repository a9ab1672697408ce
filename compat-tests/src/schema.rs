//! Compares our `.proto` files with the descriptors in Hadoop's jars.
//!
//! Both graphs are walked in step from each method and each root, and fields are matched by number.
//! Each of HDFS's messages is a root. Services, types and fields must have Hadoop's names.
//!
//! Our extensions have no counterpart, and Hadoop's peers ignore them: fields numbered from 1000
//! up, and methods whose name starts with `spinnery`. Hadoop must not use such a number or name.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use protobuf::Message;
use protobuf::descriptor::field_descriptor_proto::{Label, Type};
use protobuf::descriptor::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorSet,
    ServiceDescriptorProto,
};

use crate::java::Java;
use crate::tools::output_of;
use crate::{files_under, workspace_directory};

/// Messages that no method reaches, each with Hadoop's package.
const ROOTS: &[(&str, &str)] = &[
    ("RpcRequestHeader", "common"),
    ("RpcResponseHeader", "common"),
    ("RequestHeader", "common"),
    ("IpcConnectionContext", "common"),
    ("RpcSasl", "common"),
    ("Credentials", "common"),
    ("ActiveRMInfo", "yarn"),
    ("AMRMTokenIdentifier", "yarn"),
    ("NMTokenIdentifier", "yarn"),
    ("ContainerTokenIdentifier", "yarn"),
    ("ClientToAMTokenIdentifier", "yarn"),
    ("YARNDelegationTokenIdentifier", "yarn"),
];

/// Our messages that do not have the name of their counterpart. The `.proto` files say why.
const OWN_NAMES: &[&str] = &[
    "ClientSignalContainerRequest",
    "ContainerBatchResponse",
    "ProxiedFinishRequest",
    "ProxiedRegisterRequest",
    "RefreshResponse",
];

/// Stands for any message whose fields we ignore.
const EMPTY: &str = ".spinnery.Empty";

const FIRST_EXTENSION_NUMBER: i32 = 1000;
const EXTENSION_METHOD_PREFIX: &str = "spinnery";

/// Every way in which our schema departs from Hadoop's.
pub fn faults(java: &Java) -> Result<Vec<String>> {
    let dump = output_of(java.command(None)?.arg("harness.Descriptors"))?;
    let hadoop = FileDescriptorSet::parse_from_bytes(&dump)?;
    let mut faults = compare(&parse("libs/protocol/proto")?, &hadoop, ROOTS);

    let hdfs = parse("libs/filesystems/proto")?;
    let names = hdfs.file.iter().flat_map(|file| &file.message_type).map(|message| message.name());
    let roots: Vec<_> =
        names.map(|name| (name, if name.contains("Token") { "common" } else { "hdfs" })).collect();
    faults.extend(compare(&hdfs, &hadoop, &roots));
    Ok(faults)
}

fn parse(directory: &str) -> Result<FileDescriptorSet> {
    let directory = workspace_directory().join(directory);
    let mut parser = protobuf_parse::Parser::new();
    parser.pure().include(&directory).inputs(files_under(&directory)?).file_descriptor_set()
}

/// An index of one side's descriptors: types by full name, and services by short name.
#[derive(Default)]
struct Schema<'a> {
    messages: BTreeMap<String, &'a DescriptorProto>,
    enums: BTreeMap<String, &'a EnumDescriptorProto>,
    services: BTreeMap<&'a str, &'a ServiceDescriptorProto>,
}

impl<'a> Schema<'a> {
    fn of(files: &'a FileDescriptorSet) -> Self {
        let mut schema = Self::default();
        for file in &files.file {
            schema.add(&format!(".{}", file.package()), &file.message_type, &file.enum_type);
            schema.services.extend(file.service.iter().map(|service| (service.name(), service)));
        }
        schema
    }

    fn add(
        &mut self,
        scope: &str,
        messages: &'a [DescriptorProto],
        enums: &'a [EnumDescriptorProto],
    ) {
        self.enums.extend(enums.iter().map(|each| (format!("{scope}.{}", each.name()), each)));
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.add(&name, &message.nested_type, &message.enum_type);
            self.messages.insert(name, message);
        }
    }

    /// What a reader sees when the field is absent.
    fn default_of(&self, field: &FieldDescriptorProto) -> String {
        let given = field.default_value();
        match field.type_() {
            Type::TYPE_ENUM if field.label() != Label::LABEL_REPEATED => {
                let mut values = self.enums[field.type_name()].value.iter();
                let value = values.find(|value| given.is_empty() || value.name() == given);
                value.map(|value| value.number().to_string()).unwrap_or_default()
            }
            Type::TYPE_STRING | Type::TYPE_BYTES => format!("{given:?}"),
            _ if ["", "false"].contains(&given) => "0".to_owned(),
            _ => given.parse::<f64>().map_or(given.to_owned(), |number| number.to_string()),
        }
    }

    fn describe(&self, field: &FieldDescriptorProto) -> String {
        let packed = if field.options.packed() { " packed" } else { "" };
        format!(
            "{:?} {:?}{packed}, default {}",
            field.label(),
            field.type_(),
            self.default_of(field)
        )
    }
}

/// The state of a comparison of the two schemas.
struct Walk<'a> {
    ours: Schema<'a>,
    hadoop: Schema<'a>,
    /// Pairs of our name and Hadoop's for the types compared so far. An extension's second is
    /// empty.
    compared: BTreeSet<(String, String)>,
    faults: Vec<String>,
}

fn compare(
    ours: &FileDescriptorSet,
    hadoop: &FileDescriptorSet,
    roots: &[(&str, &str)],
) -> Vec<String> {
    let ours = Schema::of(ours);
    let hadoop = Schema::of(hadoop);
    let mut walk = Walk { ours, hadoop, compared: BTreeSet::new(), faults: Vec::new() };
    for (name, service) in walk.ours.services.clone() {
        match walk.hadoop.services.get(name) {
            Some(theirs) => walk.service(service, theirs),
            None => walk.faults.push(format!("Hadoop has no service {name}")),
        }
    }
    for (name, package) in roots {
        walk.message(&format!(".spinnery.{name}"), &format!(".hadoop.{package}.{name}Proto"));
    }
    for name in walk.ours.messages.keys().chain(walk.ours.enums.keys()) {
        if !walk.compared.iter().any(|(ours, _)| ours == name) {
            walk.faults.push(format!("{name} is reached from no method and none of ROOTS"));
        }
    }
    walk.faults
}

impl Walk<'_> {
    fn service(&mut self, ours: &ServiceDescriptorProto, hadoop: &ServiceDescriptorProto) {
        for method in &ours.method {
            let Some(theirs) = hadoop.method.iter().find(|theirs| theirs.name() == method.name())
            else {
                if method.name().starts_with(EXTENSION_METHOD_PREFIX) {
                    self.extension(method.input_type());
                    self.extension(method.output_type());
                } else {
                    self.faults.push(format!("{} has no method {}", hadoop.name(), method.name()));
                }
                continue;
            };
            self.message(method.input_type(), theirs.input_type());
            self.message(method.output_type(), theirs.output_type());
        }
    }

    /// Counts a type that only we know as reached, with the types of its fields.
    fn extension(&mut self, name: &str) {
        if self.compared.insert((name.to_owned(), String::new()))
            && let Some(&message) = self.ours.messages.get(name)
        {
            message.field.iter().for_each(|field| self.extension(field.type_name()));
        }
    }

    fn message(&mut self, name: &str, their_name: &str) {
        if !self.compared.insert((name.to_owned(), their_name.to_owned())) || name == EMPTY {
            return;
        }
        let (Some(&ours), Some(&hadoop)) =
            (self.ours.messages.get(name), self.hadoop.messages.get(their_name))
        else {
            return self.faults.push(format!("{name} or {their_name} does not exist"));
        };
        self.type_name(ours.name(), hadoop.name());
        for field in &ours.field {
            let place = format!("{name}.{} = {}", field.name(), field.number());
            let is_extension = field.number() >= FIRST_EXTENSION_NUMBER;
            match hadoop.field.iter().find(|theirs| theirs.number == field.number) {
                Some(_) if is_extension => {
                    self.faults.push(format!("{place}: {their_name} uses that number"))
                }
                None if is_extension => self.extension(field.type_name()),
                Some(theirs) => self.field(&place, field, theirs),
                None => self.faults.push(format!("{place}: {their_name} has no such number")),
            }
        }
        for required in hadoop.field.iter().filter(|field| field.label() == Label::LABEL_REQUIRED) {
            if !ours.field.iter().any(|field| field.number == required.number) {
                self.faults
                    .push(format!("{name} lacks {their_name}'s required {}", required.name()));
            }
        }
    }

    fn type_name(&mut self, ours: &str, hadoop: &str) {
        if ours != hadoop.trim_end_matches("Proto") && !OWN_NAMES.contains(&ours) {
            self.faults.push(format!("{ours} is called {hadoop} in Hadoop"));
        }
    }

    fn field(&mut self, place: &str, ours: &FieldDescriptorProto, hadoop: &FieldDescriptorProto) {
        let letters = |name: &str| name.replace('_', "").to_lowercase();
        if letters(ours.name()) != letters(hadoop.name()) {
            self.faults.push(format!("{place} is called {} in Hadoop", hadoop.name()));
        }
        let found = self.ours.describe(ours);
        let wanted = self.hadoop.describe(hadoop);
        if found != wanted {
            self.faults.push(format!("{place} is {found}; Hadoop's {} is {wanted}", hadoop.name()));
        }
        match (ours.type_(), hadoop.type_()) {
            (Type::TYPE_MESSAGE, Type::TYPE_MESSAGE) => {
                self.message(ours.type_name(), hadoop.type_name())
            }
            (Type::TYPE_ENUM, Type::TYPE_ENUM) => {
                self.enumeration(ours.type_name(), hadoop.type_name())
            }
            _ => {}
        }
    }

    /// A value that we lack would read as the default, so both sides must have the same numbers.
    fn enumeration(&mut self, name: &str, their_name: &str) {
        if !self.compared.insert((name.to_owned(), their_name.to_owned())) {
            return;
        }
        let enums = [self.ours.enums[name], self.hadoop.enums[their_name]];
        self.type_name(enums[0].name(), enums[1].name());
        let [ours, hadoop] = enums.map(|each| {
            each.value
                .iter()
                .map(|value| (value.number(), value.name()))
                .collect::<BTreeMap<_, _>>()
        });
        for number in ours.keys().chain(hadoop.keys()).collect::<BTreeSet<_>>() {
            let found = ours.get(number);
            let wanted = hadoop.get(number);
            if !found.zip(wanted).is_some_and(|(found, wanted)| same_but_for_prefix(found, wanted))
            {
                let [found, wanted] = [found, wanted].map(|value| value.unwrap_or(&"missing"));
                self.faults.push(format!("{name} {number} is {found}; in {their_name}, {wanted}"));
            }
        }
    }
}

fn same_but_for_prefix(ours: &str, theirs: &str) -> bool {
    let extends =
        |long: &str, short| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('_'));
    ours == theirs || extends(ours, theirs) || extends(theirs, ours)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HADOOP: &str = "package hadoop;
        enum StateProto { S_NEW = 1; S_DONE = 2; }
        message IdProto { required int32 id = 1; }
        message ReportProto {
            optional IdProto id = 1;
            optional int32 port = 2 [default = -1];
            repeated int64 times = 3 [packed = true];
            optional StateProto state = 4;
            optional string unused = 5;
        }
        service Reports { rpc get(IdProto) returns (ReportProto); }";

    const OURS: &str = "package spinnery;
        enum State { NEW = 1; DONE = 2; }
        message Id { required int32 id = 1; }
        message Report {
            optional Id id = 1;
            optional int32 port = 2 [default = -1];
            repeated int64 times = 3 [packed = true];
            optional State state = 4;
        }
        service Reports { rpc get(Id) returns (Report); }";

    fn faults_of(ours: &str) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        let [ours, hadoop] = [ours, HADOOP].map(|text| {
            let file = directory.path().join("test.proto");
            std::fs::write(&file, format!("syntax = \"proto2\"; {text}")).unwrap();
            let mut parser = protobuf_parse::Parser::new();
            parser.pure().include(directory.path()).input(file).file_descriptor_set().unwrap()
        });
        compare(&ours, &hadoop, &[])
    }

    #[test]
    fn fewer_fields_are_no_fault() {
        assert_eq!(faults_of(OURS), [""; 0]);
    }

    #[test]
    fn extensions_are_no_fault() {
        let extended = OURS
            .replace("state = 4;", "state = 4; optional Note note = 1000;")
            .replace("rpc get", "rpc spinneryAsk(Question) returns (Id); rpc get");
        let types = "message Note { optional Tone tone = 1; } enum Tone { LOW = 1; }
            message Question {}";
        assert_eq!(faults_of(&format!("{extended} {types}")), [""; 0]);
    }

    #[test]
    fn each_kind_of_mistake_is_found() {
        for (right, wrong, fault) in [
            ("int32 port", "sint32 port", "TYPE_SINT32"),
            ("optional Id", "repeated Id", "LABEL_REPEATED"),
            (" [default = -1]", "", "default 0"),
            (" [packed = true]", "", "packed"),
            ("state = 4", "state = 6", "no such number"),
            ("NEW = 1; DONE = 2", "DONE = 2; NEW = 1", "default 2"),
            ("DONE = 2", "GONE = 2", "is GONE"),
            ("DONE = 2;", "", "is missing"),
            ("required int32 id = 1;", "", "required id"),
            ("int32 port", "int32 rpc_port", "is called port"),
            ("State", "Phase", "is called StateProto"),
            ("rpc get", "rpc fetch", "no method fetch"),
            ("service Reports", "message Spare {} service Reports", "Spare is reached from no"),
        ] {
            let faults = faults_of(&OURS.replace(right, wrong));
            assert!(faults.iter().any(|found| found.contains(fault)), "{wrong}: {faults:?}");
        }
    }
}
