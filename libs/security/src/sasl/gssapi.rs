//! GSSAPI (RFC 4752), the SASL mechanism for Kerberos.
//!
//! 1. The client sends its ticket, and the server replies with the proof of its own identity.
//! 2. The client sends an empty response, and the server offers its protections in a signed message.
//! 3. The client signs its choice.

use std::sync::Arc;

use super::{Accepted, ClientMechanism, Protection, Protections, SaslError, SecurityLayer};
use crate::kerberos::{Acceptor, ClientContext, Context, Initiator, KerberosError, Principal};

pub const MECHANISM: &str = "GSSAPI";

/// The buffer size that each side announces, in three bytes: 65,536, as in Java. Hadoop's peers
/// send and accept larger messages, and so do we.
const BUFFER_SIZE: [u8; 3] = [1, 0, 0];

impl From<KerberosError> for SaslError {
    fn from(error: KerberosError) -> Self {
        SaslError(error.0)
    }
}

/// The server's side of an exchange, after it has accepted the client's ticket.
pub struct GssapiServer {
    context: Context,
    client: Principal,
    protections: Protections,
    has_offered: bool,
}

/// What follows a client's response.
pub enum ServerStep {
    Challenge(GssapiServer, Vec<u8>),
    Accepted(Accepted<Principal>),
}

impl GssapiServer {
    /// Takes the client's first token. Blocking.
    pub fn start(
        acceptor: &Acceptor,
        protections: Protections,
        token: &[u8],
    ) -> Result<ServerStep, SaslError> {
        // Java's words come first, because administrators search for them.
        let ticket =
            acceptor.accept(token).map_err(|error| error.while_doing("GSS initiate failed"))?;
        let server = GssapiServer {
            context: ticket.context,
            client: ticket.client,
            protections,
            has_offered: false,
        };
        if ticket.reply.is_empty() {
            return server.step(&[]);
        }
        Ok(ServerStep::Challenge(server, ticket.reply))
    }

    /// The principal whose ticket has been accepted.
    pub fn client(&self) -> &Principal {
        &self.client
    }

    pub fn step(mut self, response: &[u8]) -> Result<ServerStep, SaslError> {
        let is_usable = |protection: &Protection| self.context.supports(*protection);
        let mut offered = self.protections.iter().filter(is_usable);
        if !self.has_offered {
            let mask = offered.map(bit).sum();
            let offer = self.context.wrap(&with_buffer_size(mask), false)?;
            return Ok(ServerStep::Challenge(GssapiServer { has_offered: true, ..self }, offer));
        }
        let offered = Vec::from_iter(&mut offered);
        let choice = self.context.unwrap(response, false)?;
        let [mask, _, _, _, authorization_id @ ..] = &choice[..] else {
            return Err(SaslError("The client's choice of protection is malformed".into()));
        };
        let Some(protection) = offered.into_iter().find(|&offered| bit(offered) == *mask) else {
            let GssapiServer { client, protections, .. } = self;
            return Err(SaslError(format!("{client} chose a protection other than {protections}")));
        };
        if !authorization_id.is_empty() && authorization_id != self.client.to_string().as_bytes() {
            return Err(SaslError(format!("{} asked for another identity", self.client)));
        }
        let layer = layer(self.context, protection);
        Ok(ServerStep::Accepted(Accepted { identity: self.client, outcome: None, layer }))
    }
}

/// The client's side of an exchange. Its first response is blocking.
pub struct GssapiClient {
    protections: Protections,
    stage: ClientStage,
}

enum ClientStage {
    New { initiator: Arc<Initiator>, server: Principal },
    AwaitingProof(ClientContext),
    AwaitingOffer(Context),
    Chosen(Context, Protection),
    Failed,
}

impl GssapiClient {
    pub fn new(initiator: Arc<Initiator>, server: Principal, protections: Protections) -> Self {
        GssapiClient { protections, stage: ClientStage::New { initiator, server } }
    }
}

impl ClientMechanism for GssapiClient {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, SaslError> {
        match std::mem::replace(&mut self.stage, ClientStage::Failed) {
            ClientStage::New { initiator, server } => {
                let (context, token) = initiator.initiate(&server)?;
                self.stage = ClientStage::AwaitingProof(context);
                Ok(token)
            }
            ClientStage::AwaitingProof(context) => {
                self.stage = ClientStage::AwaitingOffer(context.verify_server(challenge)?);
                Ok(Vec::new())
            }
            ClientStage::AwaitingOffer(mut context) => {
                let mask = context.unwrap(challenge, false)?.first().copied().unwrap_or(0);
                let offered = Protection::ALL.into_iter().filter(|&each| mask & bit(each) != 0);
                let protection = self.protections.choose_among(Protections::new(offered))?;
                let choice = context.wrap(&with_buffer_size(bit(protection)), false)?;
                self.stage = ClientStage::Chosen(context, protection);
                Ok(choice)
            }
            ClientStage::Chosen(..) | ClientStage::Failed => {
                Err(SaslError("The server sent a challenge too many".into()))
            }
        }
    }

    fn finish(self: Box<Self>, _: &[u8]) -> Result<Option<Box<dyn SecurityLayer>>, SaslError> {
        match self.stage {
            ClientStage::Chosen(context, protection) => Ok(layer(context, protection)),
            _ => Err(SaslError(
                "The server claimed success before it had proved its identity".into(),
            )),
        }
    }
}

fn bit(protection: Protection) -> u8 {
    match protection {
        Protection::Authentication => 1,
        Protection::Integrity => 2,
        Protection::Privacy => 4,
    }
}

/// The size must be zero where no layer can follow.
fn with_buffer_size(mask: u8) -> [u8; 4] {
    let [high, middle, low] =
        if mask == bit(Protection::Authentication) { [0; 3] } else { BUFFER_SIZE };
    [mask, high, middle, low]
}

fn layer(context: Context, protection: Protection) -> Option<Box<dyn SecurityLayer>> {
    if protection == Protection::Authentication {
        return None;
    }
    Some(Box::new(GssapiLayer { context, encrypts: protection == Protection::Privacy }))
}

struct GssapiLayer {
    context: Context,
    encrypts: bool,
}

impl SecurityLayer for GssapiLayer {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, SaslError> {
        Ok(self.context.wrap(message, self.encrypts)?)
    }

    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, SaslError> {
        let message = self.context.unwrap(wrapped, self.encrypts);
        message.map_err(|error| SaslError(format!("A wrapped message is refused: {error}")))
    }
}
