//! The messages of `proto/`, and the RPC method that each request calls.

use spinnery_protocol::Call;

mod generated {
    include!(concat!(env!("OUT_DIR"), "/wire/mod.rs"));
}

pub use generated::data_node::*;
pub use generated::hdfs::*;
pub use generated::name_node::*;

/// The same message as the RPC client and token files have it.
type CommonToken = spinnery_protocol::wire::Token;

impl From<&Token> for CommonToken {
    fn from(token: &Token) -> Self {
        let Token { identifier, password, kind, service, .. } = token.clone();
        CommonToken { identifier, password, kind, service, ..Default::default() }
    }
}

impl From<&CommonToken> for Token {
    fn from(token: &CommonToken) -> Self {
        let CommonToken { identifier, password, kind, service, .. } = token.clone();
        Token { identifier, password, kind, service, ..Default::default() }
    }
}

macro_rules! calls {
    ($protocol:literal: $($method:literal, $request:ident -> $response:ident;)+) => {$(
        impl Call for $request {
            const PROTOCOL: &str = $protocol;
            const METHOD: &str = $method;
            type Response = $response;
        }
    )+};
}

calls! {
    "org.apache.hadoop.hdfs.protocol.ClientProtocol":
    "abandonBlock", AbandonBlockRequest -> AbandonBlockResponse;
    "addBlock", AddBlockRequest -> AddBlockResponse;
    "cancelDelegationToken", CancelDelegationTokenRequest -> CancelDelegationTokenResponse;
    "complete", CompleteRequest -> CompleteResponse;
    "create", CreateRequest -> CreateResponse;
    "delete", DeleteRequest -> DeleteResponse;
    "getAdditionalDatanode", GetAdditionalDatanodeRequest -> GetAdditionalDatanodeResponse;
    "getBlockLocations", GetBlockLocationsRequest -> GetBlockLocationsResponse;
    "getDataEncryptionKey", GetDataEncryptionKeyRequest -> GetDataEncryptionKeyResponse;
    "getDelegationToken", GetDelegationTokenRequest -> GetDelegationTokenResponse;
    "getFileInfo", GetFileInfoRequest -> GetFileInfoResponse;
    "getListing", GetListingRequest -> GetListingResponse;
    "getServerDefaults", GetServerDefaultsRequest -> GetServerDefaultsResponse;
    "mkdirs", MkdirsRequest -> MkdirsResponse;
    "rename2", Rename2Request -> Rename2Response;
    "renewDelegationToken", RenewDelegationTokenRequest -> RenewDelegationTokenResponse;
    "renewLease", RenewLeaseRequest -> RenewLeaseResponse;
    "setOwner", SetOwnerRequest -> SetOwnerResponse;
    "setPermission", SetPermissionRequest -> SetPermissionResponse;
    "updateBlockForPipeline", UpdateBlockForPipelineRequest -> UpdateBlockForPipelineResponse;
    "updatePipeline", UpdatePipelineRequest -> UpdatePipelineResponse;
}

calls! {
    "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol":
    "getReplicaVisibleLength", GetReplicaVisibleLengthRequest -> GetReplicaVisibleLengthResponse;
}
