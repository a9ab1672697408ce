//! One connection to a DataNode, and the framing of messages on it.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use protobuf::{EnumOrUnknown, Message};

use crate::hdfs::failure::invalid;
use crate::hdfs::wire;

const PROTOCOL_VERSION: u16 = 28;
const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// What a DataNode is asked to do with a block.
#[derive(Clone, Copy)]
pub enum Operation {
    Write = 80,
    Read = 81,
    Transfer = 86,
}

/// A connection to a DataNode's data transfer port, which may be encrypted.
pub struct Connection {
    pub input: BufReader<Box<dyn Read>>,
    /// The sending side, which is not buffered.
    pub output: Box<dyn Write + Send>,
    /// The socket beneath both sides and any encryption, for timeouts and shutdown.
    pub socket: TcpStream,
}

impl Connection {
    pub(super) fn plain(socket: TcpStream) -> io::Result<Self> {
        Ok(Connection::over(socket.try_clone()?, socket.try_clone()?, socket))
    }

    pub(super) fn over(
        input: impl Read + 'static,
        output: impl Write + Send + 'static,
        socket: TcpStream,
    ) -> Self {
        Connection { input: BufReader::new(Box::new(input)), output: Box::new(output), socket }
    }

    /// Starts an operation, and returns the DataNode's response, whatever its status.
    pub fn request(
        &mut self,
        operation: Operation,
        request: &impl Message,
    ) -> io::Result<wire::BlockOpResponse> {
        let mut bytes = PROTOCOL_VERSION.to_be_bytes().to_vec();
        bytes.push(operation as u8);
        request.write_length_delimited_to_vec(&mut bytes)?;
        self.output.write_all(&bytes)?;
        read_message(&mut self.input)
    }
}

/// Reads one length-prefixed message, and nothing beyond it.
pub fn read_message<M: Message>(input: &mut impl Read) -> io::Result<M> {
    let mut length = 0;
    for shift in [0, 7, 14] {
        let mut byte = [0];
        input.read_exact(&mut byte)?;
        length |= usize::from(byte[0] & 0x7f) << shift;
        if byte[0] & 0x80 == 0 && length <= MAX_MESSAGE_BYTES {
            let mut bytes = vec![0; length];
            input.read_exact(&mut bytes)?;
            return M::parse_from_bytes(&bytes).map_err(|error| invalid(error.to_string()));
        }
    }
    Err(invalid("its reply is too large, or this is not a DataNode's port"))
}

/// Fails unless the status is a success. `message` is what the DataNode added, if anything.
pub fn check_status(status: Option<EnumOrUnknown<wire::Status>>, message: &str) -> io::Result<()> {
    let name = match status.map(|status| status.enum_value()) {
        Some(Ok(wire::Status::SUCCESS)) => return Ok(()),
        Some(Ok(status)) => format!("{status:?}"),
        Some(Err(_)) | None => "an unknown status".to_owned(),
    };
    Err(io::Error::other(match message.lines().next() {
        Some(line) => format!("it answered {name}: {line:.300}"),
        None => format!("it answered {name}"),
    }))
}
