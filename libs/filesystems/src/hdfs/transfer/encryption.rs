//! Encrypted connections to DataNodes, for clusters that set `dfs.encrypt.data.transfer`.
//!
//! Both sides prove with DIGEST-MD5 that they know a key from the NameNode. After that, bytes are
//! encrypted with AES if the DataNode is configured for it, and otherwise with DIGEST-MD5's cipher.

use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::net::TcpStream;

use aes::{Aes128, Aes192, Aes256};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ctr::Ctr128BE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use protobuf::Message;
use spinnery_protocol::enumeration;
use spinnery_security::sasl::digest::{DigestClient, DigestLayer, Unwrapper, Wrapper};
use spinnery_security::sasl::{ClientMechanism, Protection, Protections};

use super::connection::{Connection, read_message};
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

pub fn negotiate(mut socket: TcpStream, key: &wire::DataEncryptionKey) -> io::Result<Connection> {
    socket.write_all(&MAGIC)?;
    let challenge = exchange(&mut socket, Vec::new(), Vec::new())?;

    let key_id = key.key_id().cast_signed();
    let username = format!("{key_id} {} {}", key.block_pool_id(), BASE64.encode(key.nonce()));
    let privacy = Protections::only(Protection::Privacy);
    let mut client = DigestClient::new(DIGEST_URI.into(), username, key.encryption_key(), privacy);
    let response = client.respond(challenge.payload())?;
    let aes = enumeration(wire::CipherSuite::AES_CTR_NOPADDING);
    let offer = wire::CipherOption { suite: aes, ..Default::default() };
    let outcome = exchange(&mut socket, response, vec![offer])?;
    let Ok(Some(DigestLayer { wrapper, mut unwrapper })) = client.into_layer(outcome.payload())
    else {
        return Err(invalid("it does not know the key for encrypted data transfer"));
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
    let sending = aes_cipher(&unwrapper.unwrap(chosen.in_key())?, chosen.in_iv())?;
    let receiving = aes_cipher(&unwrapper.unwrap(chosen.out_key())?, chosen.out_iv())?;
    let input = Decrypting { socket: input, cipher: receiving };
    let output = Encrypting { socket: output, cipher: sending, buffer: Vec::new() };
    Ok(Connection::over(input, output, socket))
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
    Err(io::Error::new(kind, format!("it refused to encrypt: {:.300}", reply.message())))
}

/// Encrypts or decrypts the next bytes of a stream, in place.
type Cipher = Box<dyn FnMut(&mut [u8]) + Send>;

fn aes_cipher(key: &[u8], iv: &[u8]) -> io::Result<Cipher> {
    fn boxed<C: KeyIvInit + StreamCipher + Send + 'static>(
        key: &[u8],
        iv: &[u8],
    ) -> Option<Cipher> {
        let mut cipher = C::new_from_slices(key, iv).ok()?;
        Some(Box::new(move |bytes| cipher.apply_keystream(bytes)))
    }
    let cipher = match key.len() {
        16 => boxed::<Ctr128BE<Aes128>>(key, iv),
        24 => boxed::<Ctr128BE<Aes192>>(key, iv),
        _ => boxed::<Ctr128BE<Aes256>>(key, iv),
    };
    cipher.ok_or_else(|| invalid("it sent an AES key of the wrong size"))
}

struct Decrypting {
    socket: TcpStream,
    cipher: Cipher,
}

impl Read for Decrypting {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.socket.read(buffer)?;
        (self.cipher)(&mut buffer[..count]);
        Ok(count)
    }
}

struct Encrypting {
    socket: TcpStream,
    cipher: Cipher,
    buffer: Vec<u8>,
}

impl Write for Encrypting {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        bytes.clone_into(&mut self.buffer);
        (self.cipher)(&mut self.buffer);
        self.socket.write_all(&self.buffer)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
