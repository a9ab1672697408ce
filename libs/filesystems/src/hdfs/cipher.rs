//! AES in counter mode, which encrypts both files in encryption zones and connections to DataNodes.

use std::io::{self, Read, Write};

use aes::{Aes128, Aes192, Aes256};
use ctr::Ctr128BE;
use ctr::cipher::{KeyIvInit, StreamCipher, StreamCipherSeek};

use super::failure::invalid;

/// The most bytes that one write encrypts, which bounds the copy that it makes.
const MAX_WRITE_BYTES: usize = 1 << 20;

/// A position in a key stream. Applying it encrypts or decrypts the next bytes.
pub struct Cipher(Box<dyn StreamCipher + Send>);

impl Cipher {
    /// The key stream from the byte at `offset`.
    pub fn aes(key: &[u8], iv: &[u8], offset: u64) -> io::Result<Self> {
        let cipher = match key.len() {
            16 => Cipher::of::<Ctr128BE<Aes128>>(key, iv, offset),
            24 => Cipher::of::<Ctr128BE<Aes192>>(key, iv, offset),
            _ => Cipher::of::<Ctr128BE<Aes256>>(key, iv, offset),
        };
        cipher.ok_or_else(|| invalid("the AES key or its IV has the wrong size"))
    }

    fn of<C>(key: &[u8], iv: &[u8], offset: u64) -> Option<Self>
    where
        C: KeyIvInit + StreamCipher + StreamCipherSeek + Send + 'static,
    {
        let mut cipher = C::new_from_slices(key, iv).ok()?;
        cipher.try_seek(offset).ok()?;
        Some(Cipher(Box::new(cipher)))
    }
}

/// Decrypts what it reads.
pub struct Decrypting<R> {
    input: R,
    cipher: Cipher,
}

impl<R> Decrypting<R> {
    pub fn new(input: R, cipher: Cipher) -> Self {
        Decrypting { input, cipher }
    }
}

impl<R: Read> Read for Decrypting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.cipher.0.apply_keystream(&mut buffer[..count]);
        Ok(count)
    }
}

/// Encrypts what it writes. After a failed write, the output must not be used again.
pub struct Encrypting<W> {
    output: W,
    cipher: Cipher,
    buffer: Vec<u8>,
}

impl<W> Encrypting<W> {
    pub fn new(output: W, cipher: Cipher) -> Self {
        Encrypting { output, cipher, buffer: Vec::new() }
    }

    pub fn into_inner(self) -> W {
        self.output
    }
}

impl<W: Write> Write for Encrypting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        bytes[..bytes.len().min(MAX_WRITE_BYTES)].clone_into(&mut self.buffer);
        self.cipher.0.apply_keystream(&mut self.buffer);
        self.output.write_all(&self.buffer)?;
        Ok(self.buffer.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decryption_can_start_at_any_byte_even_past_a_carry_in_the_counter() {
        let cipher_at = |offset| Cipher::aes(&[7; 32], &[0xff; 16], offset).unwrap();
        let plain = Vec::from_iter(0..100u8);
        let mut encrypting = Encrypting::new(Vec::new(), cipher_at(0));
        encrypting.write_all(&plain).unwrap();
        let encrypted = encrypting.into_inner();
        assert_ne!(encrypted, plain);
        for offset in 0..plain.len() {
            let mut read = Vec::new();
            let mut decrypting = Decrypting::new(&encrypted[offset..], cipher_at(offset as u64));
            decrypting.read_to_end(&mut read).unwrap();
            assert_eq!(read, plain[offset..]);
        }
    }
}
