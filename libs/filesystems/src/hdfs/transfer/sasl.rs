//! SASL on connections to DataNodes.
//!
//! Both sides prove with DIGEST-MD5 that they know a secret from the NameNode, which is a key for
//! encrypted transfer or a block's token. Under privacy, bytes are then encrypted with AES if the
//! DataNode is configured for it, and otherwise with DIGEST-MD5's cipher.

use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::net::TcpStream;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use protobuf::Message;
use spinnery_conf::file_systems::HdfsSecurity;
use spinnery_protocol::enumeration;
use spinnery_security::sasl::digest::{DigestClient, DigestLayer, Unwrapper, Wrapper};
use spinnery_security::sasl::{ClientMechanism, Protection, Protections};

use super::connection::{Connection, read_message};
use crate::hdfs::cipher::{Cipher, Decrypting, Encrypting};
use crate::hdfs::failure::invalid;
use crate::hdfs::wire;
use crate::hdfs::wire::data_transfer_encryptor_message::DataTransferEncryptorStatus as Status;

/// The kind of error that means that the DataNode does not know the key, or no longer does.
pub const KEY_REFUSED: ErrorKind = ErrorKind::InvalidInput;

const MAGIC: [u8; 4] = [0xde, 0xad, 0xbe, 0xef];
const DIGEST_URI: &str = "hdfs/0";
/// Leaves room for the wrapping within the 64 KB that a DataNode accepts.
const MAX_BYTES_TO_WRAP: usize = 60 * 1024;
/// A DataNode wraps each packet whole, and none is larger than 16 MB.
const MAX_WRAPPED_BYTES: usize = 17 << 20;

/// Opens an encrypted connection, under `dfs.encrypt.data.transfer`.
pub fn with_key(socket: TcpStream, key: &wire::DataEncryptionKey) -> io::Result<Connection> {
    let key_id = key.key_id().cast_signed();
    let username = format!("{key_id} {} {}", key.block_pool_id(), BASE64.encode(key.nonce()));
    let privacy = Protections::only(Protection::Privacy);
    negotiate(socket, DigestClient::new(DIGEST_URI.into(), username, key.encryption_key(), privacy))
}

/// Opens a connection with one of the protections of `dfs.data.transfer.protection`.
pub fn with_block_token(
    socket: TcpStream,
    token: &wire::Token,
    protections: Protections,
) -> io::Result<Connection> {
    let client = DigestClient::for_token(
        DIGEST_URI.into(),
        token.identifier(),
        token.password(),
        protections,
    );
    negotiate(socket, client).map_err(|error| {
        let key = HdfsSecurity::TRANSFER_PROTECTION_KEY;
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => error,
            _ => io::Error::other(format!("SASL failed with {key} set to {protections}: {error}")),
        }
    })
}

fn negotiate(mut socket: TcpStream, mut client: DigestClient) -> io::Result<Connection> {
    socket.write_all(&MAGIC)?;
    let challenge = exchange(&mut socket, Vec::new(), Vec::new())?;
    let response = client.respond(challenge.payload())?;
    // A DataNode ignores this offer unless privacy was chosen.
    let aes = enumeration(wire::CipherSuite::AES_CTR_NOPADDING);
    let offer = wire::CipherOption { suite: aes, ..Default::default() };
    let outcome = exchange(&mut socket, response, vec![offer])?;
    let layer = client.into_layer(outcome.payload());
    let layer = layer.map_err(|_| invalid("it does not know the key or the block's token"))?;
    let Some(DigestLayer { wrapper, mut unwrapper }) = layer else {
        return Connection::plain(socket);
    };

    let input = socket.try_clone()?;
    let output = socket.try_clone()?;
    let Some(chosen) = outcome.cipher_option.first() else {
        let input = Unwrapping { socket: input, unwrapper, unread: Cursor::default() };
        return Ok(Connection::over(input, Wrapping { socket: output, wrapper }, socket));
    };
    if chosen.suite != aes {
        return Err(invalid("it chose a cipher that was not offered"));
    }
    // The two keys were wrapped in this order.
    let sending = Cipher::aes(&unwrapper.unwrap(chosen.in_key())?, chosen.in_iv(), 0)?;
    let receiving = Cipher::aes(&unwrapper.unwrap(chosen.out_key())?, chosen.out_iv(), 0)?;
    Ok(Connection::over(
        Decrypting::new(input, receiving),
        Encrypting::new(output, sending),
        socket,
    ))
}

fn exchange(
    socket: &mut TcpStream,
    payload: Vec<u8>,
    cipher_option: Vec<wire::CipherOption>,
) -> io::Result<wire::DataTransferEncryptorMessage> {
    let message = wire::DataTransferEncryptorMessage {
        status: enumeration(Status::SUCCESS),
        payload: Some(payload),
        cipher_option,
        ..Default::default()
    };
    socket.write_all(&message.write_length_delimited_to_bytes()?)?;
    let reply: wire::DataTransferEncryptorMessage = read_message(socket)?;
    let kind = match reply.status.map(|status| status.enum_value()) {
        Some(Ok(Status::SUCCESS)) => return Ok(reply),
        Some(Ok(Status::ERROR_UNKNOWN_KEY)) => KEY_REFUSED,
        _ => ErrorKind::Other,
    };
    Err(io::Error::new(kind, format!("it refused to authenticate: {:.300}", reply.message())))
}

/// Reads a stream that was cut into wrapped messages, each after its length.
struct Unwrapping {
    socket: TcpStream,
    unwrapper: Unwrapper,
    unread: Cursor<Vec<u8>>,
}

impl Read for Unwrapping {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.position() == self.unread.get_ref().len() as u64 {
            let mut length = [0; 4];
            self.socket.read_exact(&mut length)?;
            let length = u32::from_be_bytes(length) as usize;
            if length > MAX_WRAPPED_BYTES {
                return Err(invalid("it sent an encrypted message that is too large"));
            }
            let mut wrapped = vec![0; length];
            self.socket.read_exact(&mut wrapped)?;
            self.unread = Cursor::new(self.unwrapper.unwrap(&wrapped)?);
        }
        self.unread.read(buffer)
    }
}

struct Wrapping {
    socket: TcpStream,
    wrapper: Wrapper,
}

impl Write for Wrapping {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(MAX_BYTES_TO_WRAP);
        let wrapped = self.wrapper.wrap(&bytes[..count]);
        let length = (wrapped.len() as u32).to_be_bytes();
        self.socket.write_all(&[&length[..], &wrapped].concat())?;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
