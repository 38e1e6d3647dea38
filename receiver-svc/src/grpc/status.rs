//! The one place where the errors of the rules and the store become gRPC codes.

use tonic::{Code, Status};

use crate::mailbox::{Denial, Error, StoreError};

impl From<Denial> for Status {
    fn from(denial: Denial) -> Self {
        let code = match denial {
            Denial::NameInUse(_) => Code::AlreadyExists,
            Denial::NotAccepted(_) => Code::PermissionDenied,
            Denial::OtherProject { .. }
            | Denial::MailWaiting { .. }
            | Denial::NotOpen(_)
            | Denial::AlreadyFinished(..) => Code::FailedPrecondition,
            Denial::NoSuchAgent(_) | Denial::NoSuchHandoff(_) => Code::NotFound,
            Denial::TakenOver(_) | Denial::Replaced(_) | Denial::Left(_) | Denial::Removed(_) => {
                Code::Aborted
            }
            Denial::PoolFull(_) | Denial::Refused(_) => Code::ResourceExhausted,
            Denial::NotReading | Denial::UploadStalled => Code::Unavailable,
        };
        Self::new(code, denial.to_string())
    }
}

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Damaged(_) => Self::data_loss(error.to_string()),
            _ => Self::unavailable(error.to_string()),
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::Denied(denial) => denial.into(),
            Error::Store(error) => error.into(),
        }
    }
}
