//! `hdfs://`: a client of HDFS.
//!
//! `name_node` sends the RPC calls, and `transfer` opens connections to DataNodes. `read` and
//! `write` stream files over those, and work around DataNodes that fail. `login` chooses the
//! credentials for the NameNodes, and `zone` gets the keys of encrypted files. Everything runs on
//! the caller's thread, except the renewal of a lease and the heartbeats of an idle pipeline.

mod block;
mod cipher;
mod delegation;
mod erasure_coding;
mod failure;
mod login;
mod name_node;
mod read;
mod transfer;
mod wire;
mod write;
mod zone;

use std::cell::{Cell, OnceCell, RefCell};
use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;

use protobuf::MessageField;
use spinnery_conf::file_systems::{
    FileSystemSettings, HdfsSettings, KmsSettings, NameNodes, TrustedServices,
};
use spinnery_protocol::security::random_client_id;
use spinnery_protocol::{Call, field};
use tokio::runtime::Runtime;

use self::name_node::NameNodeClient;
use self::read::FileReader;
use self::transfer::DataNodes;
use self::wire::hdfs_file_status::FileType;
use self::write::FileWriter;
use crate::caller::Caller;
use crate::{FileStatus, FileSystem, NewFile, new_runtime};

/// A client of one HDFS file system, acting as one user.
pub struct Hdfs {
    settings: HdfsSettings,
    kms: KmsSettings,
    name_nodes: NameNodes,
    caller: Caller,
    trusted: TrustedServices,
    /// False if the caller has a Kerberos login, and the site does not name these NameNodes.
    is_trusted: bool,
    /// Whether a NameNode that cannot be authenticated may still be tried without Kerberos.
    may_fall_back: Cell<bool>,
    /// The name under which this client holds leases on the files that it writes.
    client_name: String,
    name_node: RefCell<NameNodeClient>,
    server_defaults: OnceCell<wire::FsServerDefaults>,
    data_nodes: DataNodes,
    runtime: Runtime,
}

impl Hdfs {
    /// Creates a client, which connects at its first operation.
    pub fn new(
        settings: &FileSystemSettings,
        name_nodes: &NameNodes,
        caller: &Caller,
    ) -> io::Result<Self> {
        let FileSystemSettings { hdfs: settings, kms, trusted, .. } = settings;
        let is_trusted = !matches!(caller, Caller::Kerberos { .. })
            || trusted.lists_or_resolves_name_nodes(name_nodes);
        let authenticated = login::authenticated(settings, name_nodes, caller, is_trusted)?;
        let data_nodes = DataNodes::new(settings);
        if authenticated.is_none() {
            data_nodes.skip_sasl();
        }
        let may_fall_back =
            authenticated.is_some() && is_trusted && settings.security.may_fall_back_to_simple;
        let name_node_set =
            authenticated.unwrap_or_else(|| login::simple(settings, name_nodes, caller));
        Ok(Hdfs {
            settings: settings.clone(),
            kms: kms.clone(),
            name_nodes: name_nodes.clone(),
            caller: caller.clone(),
            trusted: trusted.clone(),
            is_trusted,
            may_fall_back: Cell::new(may_fall_back),
            client_name: format!("DFSClient_Spinnery_{}", hex::encode(random_client_id())),
            name_node: RefCell::new(NameNodeClient::new(name_node_set)),
            server_defaults: OnceCell::new(),
            data_nodes,
            runtime: new_runtime()?,
        })
    }

    /// Calls the active NameNode.
    fn call<C: Call>(&self, request: &C) -> io::Result<C::Response> {
        let call = || self.runtime.block_on(self.name_node.borrow_mut().call(request));
        match call() {
            Err(error) if failure::is_sasl_failure(&error) && self.fall_back_to_simple() => call(),
            outcome => outcome,
        }
    }

    /// Changes to simple authentication, if the site allows that and the NameNode accepts it.
    fn fall_back_to_simple(&self) -> bool {
        if !self.may_fall_back.get() {
            return false;
        }
        let name_nodes = login::simple(&self.settings, &self.name_nodes, &self.caller);
        let mut client = NameNodeClient::new(name_nodes);
        if self.runtime.block_on(client.call(&wire::GetServerDefaultsRequest::new())).is_err() {
            return false;
        }
        self.name_node.replace(client);
        self.may_fall_back.set(false);
        self.data_nodes.skip_sasl();
        true
    }

    fn server_defaults(&self) -> io::Result<&wire::FsServerDefaults> {
        if let Some(defaults) = self.server_defaults.get() {
            return Ok(defaults);
        }
        let response = self.call(&wire::GetServerDefaultsRequest::new())?;
        Ok(self.server_defaults.get_or_init(|| response.server_defaults.unwrap_or_default()))
    }

    /// Fetches the key for data transfer, if the cluster encrypts it. This is a separate step so
    /// that a NameNode's failure is not mistaken for a DataNode's.
    fn prepare_transfer(&self) -> io::Result<()> {
        if !self.server_defaults()?.encrypt_data_transfer() || self.data_nodes.has_valid_key() {
            return Ok(());
        }
        let response = self.call(&wire::GetDataEncryptionKeyRequest::new())?;
        let key = response.data_encryption_key.into_option().ok_or_else(|| {
            io::Error::other(
                "the NameNode requires encrypted data transfer but has no key for it; \
                 it needs dfs.block.access.token.enable",
            )
        })?;
        self.data_nodes.set_key(key);
        Ok(())
    }
}

impl FileSystem for Hdfs {
    fn status(&self, path: &str) -> io::Result<FileStatus> {
        let request = wire::GetFileInfoRequest { src: Some(path.into()), ..Default::default() };
        let status = self.call(&request)?.fs.into_option();
        let name = path.rsplit('/').next().unwrap_or_default();
        Ok(status_of(name.to_owned(), &status.ok_or_else(|| failure::not_found(path))?))
    }

    fn list(
        &self,
        path: &str,
        visit: &mut dyn FnMut(FileStatus) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut request = wire::GetListingRequest {
            src: Some(path.into()),
            start_after: Some(Vec::new()),
            need_location: Some(false),
            ..Default::default()
        };
        loop {
            let page = self.call(&request)?.dir_list.into_option();
            let page = page.ok_or_else(|| failure::not_found(path))?;
            for entry in &page.partial_listing {
                // HDFS lists a file as itself, without a name.
                if entry.path().is_empty() {
                    return Err(io::ErrorKind::NotADirectory.into());
                }
                visit(status_of(String::from_utf8_lossy(entry.path()).into_owned(), entry))?;
            }
            match page.partial_listing.last() {
                Some(last) if page.remaining_entries() > 0 => {
                    request.set_start_after(last.path().to_vec())
                }
                _ => return Ok(()),
            }
        }
    }

    fn open(self: Rc<Self>, path: &str, part: Range<u64>) -> io::Result<Box<dyn Read>> {
        FileReader::open(self, path, part)
    }

    fn create(self: Rc<Self>, path: &str, mode: u32) -> io::Result<Box<dyn NewFile>> {
        FileWriter::create(self, path, mode)
    }

    fn create_directories(&self, path: &str, mode: u32) -> io::Result<()> {
        let response = self.call(&wire::MkdirsRequest {
            src: Some(path.into()),
            masked: permission(mode),
            create_parent: Some(true),
            ..Default::default()
        })?;
        if response.result() { Ok(()) } else { Err(io::Error::other("the NameNode declined")) }
    }

    fn set_mode(&self, path: &str, mode: u32) -> io::Result<()> {
        let request = wire::SetPermissionRequest {
            src: Some(path.into()),
            permission: permission(mode),
            ..Default::default()
        };
        self.call(&request).map(drop)
    }

    fn set_owner(&self, path: &str, user: Option<&str>, group: Option<&str>) -> io::Result<()> {
        let request = wire::SetOwnerRequest {
            src: Some(path.into()),
            username: user.map(str::to_owned),
            groupname: group.map(str::to_owned),
            ..Default::default()
        };
        self.call(&request).map(drop)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let request = wire::Rename2Request {
            src: Some(from.into()),
            dst: Some(to.into()),
            overwrite_dest: Some(true),
            ..Default::default()
        };
        self.call(&request).map(drop)
    }

    fn delete(&self, path: &str) -> io::Result<bool> {
        let request = wire::DeleteRequest {
            src: Some(path.into()),
            recursive: Some(true),
            ..Default::default()
        };
        Ok(self.call(&request)?.result())
    }
}

fn permission(mode: u32) -> MessageField<wire::FsPermission> {
    field(wire::FsPermission { perm: Some(mode), ..Default::default() })
}

fn status_of(name: String, status: &wire::HdfsFileStatus) -> FileStatus {
    FileStatus {
        name,
        is_directory: status.file_type == Some(FileType::IS_DIR.into()),
        bytes: status.length(),
        modified_ms: status.modification_time().cast_signed(),
        // The higher bits say whether it has an ACL, or is encrypted or erasure-coded.
        mode: status.permission.perm() & 0o1777,
        owner: status.owner().to_owned(),
        group: status.group().to_owned(),
    }
}
