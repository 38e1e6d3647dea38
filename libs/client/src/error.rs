//! What can go wrong, told as its cause and the next step.

use std::{
    error::Error as StdError,
    fmt, io,
    path::{Path, PathBuf},
};

use rustls::CertificateError;
use svc_base::{Address, dial, retry};
use tonic::{Code, Status};
use xfer_proto::{HandoffId, Invalid, v1::Refusal};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A call failed, after any retries.
    #[error(transparent)]
    Call(#[from] CallError),
    /// Nothing was stored.
    #[error("refused: {}", refusal.message)]
    Refused { id: String, refusal: Refusal },
    /// The handoff may or may not be stored. Sending it again under `id` is safe.
    #[error("{id} is not confirmed: {cause}")]
    Unconfirmed { id: HandoffId, cause: CallError },
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0} came from a web page or from xfer itself, which cannot take a reply")]
    TakesNoReply(String),
    #[error("the document of {0} has passed its retention")]
    DocumentGone(HandoffId),
    #[error("the attachment {name} of {id} does not match its checksum")]
    Damaged { id: HandoffId, name: String },
    #[error("cannot attach {}: {cause}", path.display())]
    Attach { path: PathBuf, cause: io::Error },
    #[error("cannot save {}: {cause}", path.display())]
    Save { path: PathBuf, cause: io::Error },
    #[error("cannot start the local hub: {0}")]
    StartHub(io::Error),
    #[error("{0}")]
    Config(String),
    #[error("the answer is of a kind that this client does not know; upgrade it")]
    UnknownAnswer,
    #[error("the subscription has ended")]
    SubscriptionEnded,
}

impl Error {
    /// The gRPC code, if a call failed.
    pub fn code(&self) -> Option<Code> {
        self.call().map(|call| call.status.code())
    }

    /// Whether a service was away or busy, so that the same call may work later.
    pub fn is_transient(&self) -> bool {
        self.call().is_some_and(CallError::is_transient)
    }

    pub(crate) fn call(&self) -> Option<&CallError> {
        match self {
            Self::Call(cause) | Self::Unconfirmed { cause, .. } => Some(cause),
            _ => None,
        }
    }

    /// Keeps the whole chain of causes.
    pub(crate) fn config(cause: impl fmt::Display) -> Self {
        Self::Config(format!("{cause:#}"))
    }

    pub(crate) fn saving(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Save { path: path.to_owned(), cause }
    }
}

pub(crate) fn unanswered() -> Status {
    Status::unavailable("the stream ended without an answer")
}

/// The status that a call to one service ended with.
#[derive(Debug)]
pub struct CallError {
    pub address: Address,
    pub status: Status,
}

impl CallError {
    pub(crate) fn is_transient(&self) -> bool {
        retry::is_transient(&self.status)
    }

    pub(crate) fn nothing_listens(&self) -> bool {
        dial::nothing_listens(&self.status)
    }

    /// Whether the service itself gave the status. Only the transport gives one a source.
    pub(crate) fn is_from_service(&self) -> bool {
        self.status.source().is_none()
    }

    /// Whether waiting may help. It does not where a setting is the likely cause.
    pub(crate) fn may_pass(&self) -> bool {
        self.is_transient() && !self.is_denied() && !self.is_wrong_protocol()
    }

    fn is_denied(&self) -> bool {
        self.has_io_error(|kind| kind == io::ErrorKind::PermissionDenied)
    }

    pub(crate) fn is_unknown_host(&self) -> bool {
        // The standard library gives this failure no type or kind of its own.
        dial::causes(&self.status)
            .any(|cause| cause.to_string().contains("failed to lookup address"))
    }

    /// TLS failed, or one end does not speak it, or the other end is no gRPC server.
    fn is_wrong_protocol(&self) -> bool {
        self.has_io_error(|kind| {
            matches!(kind, io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput)
        }) || self.cause::<h2::Error>().and_then(h2::Error::reason)
            == Some(h2::Reason::FRAME_SIZE_ERROR)
    }

    fn has_io_error(&self, test: impl Fn(io::ErrorKind) -> bool) -> bool {
        dial::causes(&self.status)
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|e| test(e.kind()))
    }

    /// An `io::Error` leaves what it wraps out of the chain of causes, so this looks inside.
    fn cause<T: StdError + 'static>(&self) -> Option<&T> {
        dial::causes(&self.status).find_map(|mut cause| {
            while let Some(inner) = cause.downcast_ref().and_then(io::Error::get_ref) {
                cause = inner;
            }
            cause.downcast_ref()
        })
    }

    fn next_step(&self) -> Option<&'static str> {
        let certificate = match self.cause() {
            Some(rustls::Error::InvalidCertificate(fault)) => Some(fault),
            _ => None,
        };
        Some(match self.status.code() {
            _ if self.nothing_listens() && matches!(self.address, Address::Unix(_)) => {
                "start it with `xfer up`, or let `xfer setup` have it start on demand"
            }
            _ if self.nothing_listens() => {
                "that hub, or the tunnel to it, is down, or the address is wrong"
            }
            _ if self.is_denied() => {
                "a sandbox or the socket's permissions keep this process out: use xfer's MCP \
                 tools, or ask to run this command outside the sandbox"
            }
            _ if self.is_unknown_host() => "check the host's name, and your network",
            _ if certificate == Some(&CertificateError::UnknownIssuer) => {
                "set XFER_CA_FILE to its certificate authority"
            }
            // Such as an authority's certificate that is served as the hub's own.
            _ if matches!(certificate, Some(CertificateError::Other(_))) => return None,
            _ if self.is_wrong_protocol() => "check the address, and whether it takes https://",
            _ if !self.is_from_service() && !matches!(self.address, Address::Unix(_)) => {
                "check that the hub is up, that your network reaches it, and whether it takes \
                 https://"
            }
            Code::Unauthenticated => {
                "set XFER_TOKEN to one from `xfer token add`, or `xfer join` with a new code"
            }
            Code::Unimplemented => {
                "upgrade it, or check that XFER_SENDER and XFER_RECEIVER are not swapped"
            }
            _ => return None,
        })
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status.code() {
            Code::Unimplemented => write!(f, "{} does not serve this call", self.address)?,
            _ => f.write_str(&dial::explain(&self.address, &self.status))?,
        }
        self.next_step().map_or(Ok(()), |step| write!(f, "; {step}"))
    }
}

impl StdError for CallError {}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(address: &str, kind: io::ErrorKind) -> CallError {
        let status = Status::from_error(Box::new(io::Error::from(kind)));
        CallError { address: address.parse().unwrap(), status }
    }

    #[test]
    fn a_denied_socket_is_blamed_on_the_sandbox_and_not_waited_for() {
        let denied = failed("unix:/home/ann/xfer/sender.sock", io::ErrorKind::PermissionDenied);
        let said = denied.to_string();
        assert!(said.contains("outside the sandbox") && !said.contains("https"), "{said}");
        assert!(!denied.may_pass());
    }

    #[test]
    fn a_remote_hub_that_refuses_connections_may_come_back() {
        let down = failed("hub.example:7421", io::ErrorKind::ConnectionRefused);
        assert!(down.to_string().contains("is down"), "{down}");
        assert!(down.may_pass());
    }
}
