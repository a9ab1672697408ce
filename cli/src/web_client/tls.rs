//! TLS for ureq, with the site's own truststore and host name check, which ureq's built-in TLS
//! cannot be given.

use std::io::{self, Read, Write};

use spinnery_tls::TlsClient;
use spinnery_tls::rustls::pki_types::ServerName;
use spinnery_tls::rustls::{ClientConnection, StreamOwned};
use ureq::Error;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport,
    TransportAdapter,
};

/// Puts TLS over the TCP connection of an `https` URL.
#[derive(Debug)]
pub struct TlsConnector {
    /// Absent on a site without HTTPS.
    client: Option<TlsClient>,
}

/// A connection whose handshake is complete.
#[derive(Debug)]
pub struct TlsTransport {
    buffers: LazyBuffers,
    stream: TlsStream,
}

struct TlsStream(StreamOwned<ClientConnection, TransportAdapter>);

impl std::fmt::Debug for TlsStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("TlsStream")
    }
}

impl TlsConnector {
    pub fn new(client: Option<TlsClient>) -> Self {
        TlsConnector { client }
    }
}

impl<Tcp: Transport> Connector<Tcp> for TlsConnector {
    type Out = Either<Tcp, TlsTransport>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        tcp: Option<Tcp>,
    ) -> Result<Option<Self::Out>, Error> {
        let Some(tcp) = tcp else { return Ok(None) };
        if !details.needs_tls() {
            return Ok(Some(Either::A(tcp)));
        }
        let client = self.client.as_ref().ok_or(Error::TlsRequired)?;
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut session = ClientConnection::new(client.config(), name).map_err(io::Error::other)?;
        let mut socket = TransportAdapter::new(tcp.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        let handshake = session.complete_io(&mut socket);
        handshake.map_err(|error| io::Error::new(error.kind(), spinnery_tls::explain(&error)))?;
        let config = details.config;
        Ok(Some(Either::B(TlsTransport {
            buffers: LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size()),
            stream: TlsStream(StreamOwned::new(session, socket)),
        })))
    }
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let stream = &mut self.stream.0;
        stream.sock.set_timeout(timeout);
        stream.write_all(&self.buffers.output()[..amount])?;
        Ok(stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let stream = &mut self.stream.0;
        stream.sock.set_timeout(timeout);
        let amount = stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.0.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
