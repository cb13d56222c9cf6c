//! What every node-to-node call shares: its headers and its errors.

use std::error::Error as _;
use std::sync::Arc;

use tailwater_model::{Error, ErrorKind, codec};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

/// Room for the largest document, its key, and the entries sent along with it.
pub const MAX_PEER_MESSAGE_BYTES: usize = 128 << 20;

pub type PeerChannel = InterceptedService<Channel, PeerHeaders>;

/// Adds the same headers to every call on a channel.
#[derive(Clone, Default)]
pub struct PeerHeaders(pub Arc<[(&'static str, AsciiMetadataValue)]>);

impl Interceptor for PeerHeaders {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        for (name, value) in self.0.iter() {
            request.metadata_mut().insert(*name, value.clone());
        }
        Ok(request)
    }
}

pub fn to_status(error: Error) -> Status {
    let code = match error.kind {
        ErrorKind::Unauthenticated => Code::Unauthenticated,
        ErrorKind::PermissionDenied => Code::PermissionDenied,
        _ if error.is_transient() => Code::Unavailable,
        _ => Code::FailedPrecondition,
    };
    Status::with_details(code, error.message.clone(), codec::encode(&error).into())
}

/// The error that the other node sent, or `Unavailable` if the call itself failed.
pub fn from_status(status: Status) -> Error {
    codec::decode(status.details()).unwrap_or_else(|_| {
        let cause = std::iter::successors(status.source(), |&cause| cause.source()).last();
        let cause = cause.map_or_else(|| status.message().to_owned(), ToString::to_string);
        Error::new(ErrorKind::Unavailable, format!("a node did not answer: {cause}"))
    })
}
