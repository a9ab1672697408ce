//! The data transfer protocol, by which blocks go to and from DataNodes.

mod connection;
mod packet;
mod sasl;

use std::cell::{Cell, RefCell};
use std::collections::{HashSet, VecDeque};
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, SystemTime};

use spinnery_conf::file_systems::HdfsSettings;
use spinnery_security::sasl::Protections;

pub use self::connection::{Connection, Operation, check_status, read_message};
pub use self::packet::{Checksum, HEARTBEAT_SEQNO, MAX_DATA_BYTES, Packet, ReceivedPacket};
use super::block::DataNode;
use super::wire;

/// The most idle connections to keep, which is enough for the widest block group.
const MAX_IDLE_CONNECTIONS: usize = 16;
/// Only root can listen on a lower port, which Hadoop takes as proof of a DataNode's identity.
const FIRST_UNPRIVILEGED_PORT: u32 = 1024;

/// A pool of connections to DataNodes, which also records the DataNodes that have failed.
pub struct DataNodes {
    by_hostname: bool,
    connect_timeout: Duration,
    /// Set if the cluster encrypts data transfer. Every connection is then encrypted.
    key: RefCell<Option<wire::DataEncryptionKey>>,
    is_key_refused: Cell<bool>,
    /// Set if connections without such a key are authenticated with a block's token.
    protections: Cell<Option<Protections>>,
    /// Connections on which a read has ended, by their DataNode's UUID. The oldest is first.
    idle: RefCell<VecDeque<(String, Connection)>>,
    failed: RefCell<HashSet<String>>,
}

impl DataNodes {
    pub fn new(settings: &HdfsSettings) -> Self {
        DataNodes {
            by_hostname: settings.uses_data_node_hostnames,
            connect_timeout: settings.socket_timeout,
            key: RefCell::default(),
            is_key_refused: Cell::new(false),
            protections: Cell::new(settings.security.transfer_protections),
            idle: RefCell::default(),
            failed: RefCell::default(),
        }
    }

    /// For a cluster with simple authentication, whose DataNodes expect no SASL.
    pub fn skip_sasl(&self) {
        self.protections.set(None);
    }

    pub fn has_valid_key(&self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let is_current = |key: &wire::DataEncryptionKey| now.as_millis() < key.expiry_date().into();
        !self.is_key_refused.get() && self.key.borrow().as_ref().is_some_and(is_current)
    }

    pub fn set_key(&self, key: wire::DataEncryptionKey) {
        self.key.replace(Some(key));
        self.is_key_refused.set(false);
    }

    /// A new connection, on which each read and write may take `timeout`.
    pub fn connect(
        &self,
        node: &DataNode,
        block_token: &wire::Token,
        timeout: Duration,
    ) -> io::Result<Connection> {
        let socket = self.connect_socket(node)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        if let Some(key) = &*self.key.borrow() {
            return sasl::with_key(socket, key).inspect_err(|error| {
                if error.kind() == sasl::KEY_REFUSED {
                    self.is_key_refused.set(true);
                }
            });
        }
        match self.protections_for(node) {
            Some(protections) => sasl::with_block_token(socket, block_token, protections),
            None => Connection::plain(socket),
        }
    }

    fn protections_for(&self, node: &DataNode) -> Option<Protections> {
        if node.info.id.xfer_port() < FIRST_UNPRIVILEGED_PORT {
            return None;
        }
        self.protections.get()
    }

    fn connect_socket(&self, node: &DataNode) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("its host has no address"));
        for address in node.transfer_address(self.by_hostname).to_socket_addrs()? {
            outcome = TcpStream::connect_timeout(&address, self.connect_timeout);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    /// A connection from an earlier read, which the DataNode may have closed since.
    pub fn take_idle(&self, node: &DataNode) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        let position = idle.iter().rposition(|(uuid, _)| uuid == node.uuid())?;
        idle.remove(position).map(|(_, connection)| connection)
    }

    pub fn keep_idle(&self, node: &DataNode, connection: Connection) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() == MAX_IDLE_CONNECTIONS {
            idle.pop_front();
        }
        idle.push_back((node.uuid().to_owned(), connection));
    }

    /// Makes later reads try this DataNode last, so that they do not wait for its timeout on every
    /// block.
    pub fn mark_failed(&self, node: &DataNode) {
        self.failed.borrow_mut().insert(node.uuid().to_owned());
    }

    pub fn has_failed(&self, node: &DataNode) -> bool {
        self.failed.borrow().contains(node.uuid())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sasl_is_used_only_on_unprivileged_ports_of_a_secure_cluster() {
        let node_at = |port| {
            let mut info = wire::DatanodeInfo::new();
            info.id.mut_or_insert_default().set_xfer_port(port);
            DataNode { info }
        };
        let mut settings = HdfsSettings::default();
        settings.security.transfer_protections = Some(Protections::default());
        let data_nodes = DataNodes::new(&settings);
        assert_eq!(data_nodes.protections_for(&node_at(1023)), None);
        assert_eq!(data_nodes.protections_for(&node_at(1024)), Some(Protections::default()));
        data_nodes.skip_sasl();
        assert_eq!(data_nodes.protections_for(&node_at(1024)), None);
    }
}
