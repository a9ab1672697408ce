//! The stream of one block's packets through a chain of DataNodes.
//!
//! We are connected to the first DataNode, which passes each packet on to the next. A packet is
//! kept until all have acknowledged it, so that it can be sent again after a recovery.
//! Acknowledgements are small enough to wait in the socket until they are needed, so no thread has
//! to read them.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use spinnery_protocol::{enumeration, field};

use super::keep_alive::KeepAlive;
use super::open_file::OpenFile;
use crate::hdfs::block::{Block, Replica, operation_header};
use crate::hdfs::failure::invalid;
use crate::hdfs::transfer::{
    Checksum, Connection, HEARTBEAT_SEQNO, Operation, Packet, check_status, read_message,
};
use crate::hdfs::wire;
use crate::hdfs::wire::op_write_block::BlockConstructionStage as Stage;

/// The extra timeout for each DataNode in a pipeline. Each DataNode waits this much longer than the
/// next one, and the client waits longest. So a silent DataNode is first noticed by the one before
/// it, which can name it.
const TIMEOUT_PER_DATA_NODE: Duration = Duration::from_secs(5);
/// After a failed write, how long to wait for an acknowledgement that names the cause.
const LAST_ACK_TIMEOUT: Duration = Duration::from_secs(1);

/// Which DataNode of a pipeline has failed, and how.
pub struct PipelineFailure {
    pub position: usize,
    pub error: io::Error,
}

/// An error that names no DataNode is attributed to the first, which the client is connected to.
impl From<io::Error> for PipelineFailure {
    fn from(error: io::Error) -> Self {
        PipelineFailure { position: 0, error }
    }
}

/// The replicas that a pipeline writes, with the token that permits it.
pub struct Destination<'a> {
    /// The block, with the generation stamp that the NameNode has.
    pub block: &'a Block,
    pub token: &'a wire::Token,
    pub replicas: &'a [Replica],
}

/// The sending side of one block's write pipeline. It outlives its connection, so that a recovery
/// can resend unacknowledged packets.
pub struct Pipeline {
    checksum: Checksum,
    /// How many packets may be unacknowledged.
    window: usize,
    unacknowledged: VecDeque<Packet>,
    next_seqno: i64,
    bytes_queued: u64,
    bytes_acknowledged: u64,
    /// Whether every byte is acknowledged, and only the packet that ends the block is not.
    is_closing: bool,
    link: Option<PipelineLink>,
}

impl Pipeline {
    pub fn new(checksum: Checksum, window: usize) -> Self {
        Pipeline {
            checksum,
            window,
            unacknowledged: VecDeque::new(),
            next_seqno: 0,
            bytes_queued: 0,
            bytes_acknowledged: 0,
            is_closing: false,
            link: None,
        }
    }

    pub fn bytes_acknowledged(&self) -> u64 {
        self.bytes_acknowledged
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing
    }

    pub fn is_connected(&self) -> bool {
        self.link.is_some()
    }

    /// Has the DataNodes create their replicas.
    pub fn open(&mut self, file: &OpenFile, to: &Destination) -> Result<(), PipelineFailure> {
        self.connect(file, to, Stage::PIPELINE_SETUP_CREATE, 0)
    }

    /// Has the DataNodes give their replicas a new generation stamp and go on from what was
    /// acknowledged. If the block was being closed, that closes it.
    pub fn reopen(
        &mut self,
        file: &OpenFile,
        to: &Destination,
        generation_stamp: u64,
    ) -> Result<(), PipelineFailure> {
        if !self.is_closing {
            return self.connect(
                file,
                to,
                Stage::PIPELINE_SETUP_STREAMING_RECOVERY,
                generation_stamp,
            );
        }
        self.connect(file, to, Stage::PIPELINE_CLOSE_RECOVERY, generation_stamp)?;
        self.disconnect();
        self.unacknowledged.clear();
        Ok(())
    }

    pub fn disconnect(&mut self) {
        self.link = None;
    }

    /// Adds the block's next packet, for [`Pipeline::send`] to send.
    pub fn queue(&mut self, data: &[u8]) {
        let packet = Packet::of_data(self.next_seqno, self.bytes_queued, data, self.checksum);
        self.next_seqno += 1;
        self.bytes_queued = packet.end;
        self.unacknowledged.push_back(packet);
    }

    /// Sends what is queued, and waits until the window has room.
    pub fn send(&mut self) -> Result<(), PipelineFailure> {
        self.transmit(self.window)
    }

    /// Waits until every DataNode has every byte.
    pub fn drain(&mut self) -> Result<(), PipelineFailure> {
        self.transmit(0)
    }

    /// Waits until every DataNode has finalized its replica. May be called again after a recovery.
    pub fn close(&mut self) -> Result<(), PipelineFailure> {
        if !self.is_closing {
            self.drain()?;
            self.is_closing = true;
            self.unacknowledged.push_back(Packet::last(self.next_seqno, self.bytes_queued));
        }
        if let Some(link) = &mut self.link {
            link.heartbeats = None;
        }
        self.drain()?;
        self.disconnect();
        Ok(())
    }

    fn connect(
        &mut self,
        file: &OpenFile,
        to: &Destination,
        stage: Stage,
        new_generation_stamp: u64,
    ) -> Result<(), PipelineFailure> {
        self.disconnect();
        let (first, others) = to.replicas.split_first().ok_or_else(not_connected)?;
        // The DataNodes reserve as much space as the block is said to have.
        let block = Block { bytes: file.layout.block_bytes, ..to.block.clone() };
        let request = wire::OpWriteBlock {
            header: field(operation_header(&block, to.token, &file.hdfs.client_name)),
            targets: others.iter().map(|replica| replica.node.info.clone()).collect(),
            stage: enumeration(stage),
            pipeline_size: Some(to.replicas.len() as u32),
            min_bytes_rcvd: Some(self.bytes_acknowledged),
            max_bytes_rcvd: Some(self.bytes_queued),
            latest_generation_stamp: Some(new_generation_stamp),
            requested_checksum: field(self.checksum),
            storage_type: Some(first.storage_type),
            target_storage_types: others.iter().map(|replica| replica.storage_type).collect(),
            storage_id: Some(first.storage_id.clone()),
            target_storage_ids: others.iter().map(|replica| replica.storage_id.clone()).collect(),
            ..Default::default()
        };
        let socket_timeout = file.hdfs.settings.socket_timeout;
        let timeout = timeout_for(socket_timeout, to.replicas.len());
        let mut connection = file.hdfs.data_nodes.connect(&first.node, to.token, timeout)?;
        let response = connection.request(Operation::Write, &request)?;
        if let Err(error) = check_status(response.status, response.message()) {
            let is_blamed = |replica: &Replica| {
                replica.node.transfer_address(false) == response.first_bad_link()
            };
            return Err(match to.replicas.iter().position(is_blamed) {
                Some(position @ 1..) => {
                    let before = &to.replicas[position - 1].node;
                    let error = io::Error::other(format!("{before} could not connect to it"));
                    PipelineFailure { position, error }
                }
                _ => error.into(),
            });
        }
        self.link = Some(PipelineLink::new(connection, to.replicas.len(), socket_timeout / 4)?);
        Ok(())
    }

    /// Sends what is queued, and waits until at most `allowed` packets are unacknowledged.
    fn transmit(&mut self, allowed: usize) -> Result<(), PipelineFailure> {
        if self.unacknowledged.is_empty() {
            return Ok(());
        }
        // After a failure the connection is dropped, so that the DataNodes stop writing.
        let mut link = self.link.take().ok_or_else(not_connected)?;
        while let Some(packet) = self.unacknowledged.get(link.packets_in_flight) {
            if let Err(error) = link.write(packet) {
                return Err(self.find_cause(&mut link, error));
            }
        }
        while self.unacknowledged.len() > allowed {
            self.receive_ack(&mut link)?;
        }
        self.link = Some(link);
        Ok(())
    }

    /// Finds which DataNode caused a failed write. The first DataNode closes the connection when a
    /// later one fails, but first sends an acknowledgement that names it.
    fn find_cause(&mut self, link: &mut PipelineLink, write_error: io::Error) -> PipelineFailure {
        let _ = link.socket.set_read_timeout(Some(LAST_ACK_TIMEOUT));
        loop {
            match self.receive_ack(link) {
                Ok(()) => {}
                Err(failure) if failure.position > 0 => return failure,
                Err(_) => return write_error.into(),
            }
        }
    }

    fn receive_ack(&mut self, link: &mut PipelineLink) -> Result<(), PipelineFailure> {
        let ack: wire::PipelineAck = read_message(&mut link.input)?;
        for (position, status) in ack.reply.iter().enumerate().take(link.data_nodes).rev() {
            let Err(error) = check_status(Some(*status), "") else { continue };
            // This is also how a DataNode reports that the next one is dead or silent.
            let error = match status.enum_value() {
                Ok(wire::Status::ERROR) => io::Error::other("it failed in the middle of a block"),
                _ => error,
            };
            return Err(PipelineFailure { position, error });
        }
        if ack.seqno() == HEARTBEAT_SEQNO {
            return Ok(());
        }
        let is_due = link.packets_in_flight > 0 && ack.reply.len() == link.data_nodes;
        let packet = self.unacknowledged.pop_front_if(|next| is_due && next.seqno == ack.seqno());
        let packet = packet.ok_or_else(|| invalid("it sent an unexpected acknowledgement"))?;
        link.packets_in_flight -= 1;
        self.bytes_acknowledged = packet.end;
        Ok(())
    }
}

/// How long to wait for a chain of this many DataNodes.
pub fn timeout_for(socket_timeout: Duration, data_nodes: usize) -> Duration {
    socket_timeout.saturating_add(TIMEOUT_PER_DATA_NODE.saturating_mul(data_nodes as u32))
}

fn not_connected() -> io::Error {
    io::ErrorKind::NotConnected.into()
}

/// The connection to a pipeline's first DataNode.
struct PipelineLink {
    input: BufReader<Box<dyn Read>>,
    output: Arc<Mutex<Box<dyn Write + Send>>>,
    socket: TcpStream,
    data_nodes: usize,
    /// How many of the unacknowledged packets have been sent on this connection.
    packets_in_flight: usize,
    /// The sender of heartbeats. A DataNode drops a silent writer, even one that is waiting for
    /// another DataNode.
    heartbeats: Option<KeepAlive>,
}

impl PipelineLink {
    fn new(connection: Connection, data_nodes: usize, interval: Duration) -> io::Result<Self> {
        let Connection { input, output, socket } = connection;
        let output = Arc::new(Mutex::new(output));
        let shared = Arc::clone(&output);
        let heartbeats = KeepAlive::every(interval, move || {
            // If the writer holds the lock it is not silent. If this fails, so does its next step.
            if let Ok(mut output) = shared.try_lock() {
                let _ = output.write_all(&Packet::heartbeat().bytes);
            }
        })?;
        let heartbeats = Some(heartbeats);
        Ok(PipelineLink { input, output, socket, data_nodes, packets_in_flight: 0, heartbeats })
    }

    fn write(&mut self, packet: &Packet) -> io::Result<()> {
        self.output.lock().unwrap_or_else(PoisonError::into_inner).write_all(&packet.bytes)?;
        self.packets_in_flight += 1;
        Ok(())
    }
}

impl Drop for PipelineLink {
    /// Shuts the socket down, which the heartbeat thread would otherwise keep open for a while.
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
