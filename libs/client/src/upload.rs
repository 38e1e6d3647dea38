//! Reads the files of a handoff from disk, and streams them to sender-svc.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::Status;
use xfer_proto::{
    Invalid, limits,
    v1::{
        Attachment, Handoff, TransferResponse, UploadRequest,
        transfer_service_client::TransferServiceClient, upload_request::Part,
        upload_response::Event,
    },
};

use crate::{
    Error, Result,
    client::Authorized,
    disk::{blocking, checksum},
    error::unanswered,
    retry::Timer,
};

/// Small enough that a slow link still shows progress within a call's timeout.
const CHUNK_BYTES: usize = limits::CHUNK_BYTES / 4;
const LIMIT: u64 = limits::ATTACHMENT_BYTES as u64;

/// An open file to attach to a handoff. It may grow or be deleted before it is sent.
#[derive(Debug, Clone)]
pub struct Upload {
    path: PathBuf,
    file: Arc<File>,
    attachment: Attachment,
}

impl Upload {
    /// Reads `path` once, for its checksum, and blocks meanwhile. It is attached under its file
    /// name. A pipe is first copied to a temporary file, so that it can be sent again.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read(path).map_err(|cause| Error::Attach { path: path.to_owned(), cause })
    }

    /// As [`Self::open`] for each, but too many files or bytes are refused before any is read.
    pub fn open_all(paths: &[impl AsRef<Path>]) -> Result<Vec<Self>> {
        Invalid::check_size("attachments", paths.len(), limits::ATTACHMENTS, "files")?;
        let sizes = paths.iter().filter_map(|path| path.as_ref().metadata().ok());
        let size = sizes.fold(0, |total: u64, file| total.saturating_add(file.len()));
        let size = usize::try_from(size).unwrap_or(usize::MAX);
        Invalid::check_size("attachments", size, limits::ATTACHMENT_BYTES, "bytes")?;
        paths.iter().map(Self::open).collect()
    }

    pub fn attachment(&self) -> &Attachment {
        &self.attachment
    }

    fn read(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        if file.metadata()?.is_dir() {
            return Err(io::Error::other("it is a folder; pack it into one file first"));
        }
        if !file.metadata()?.is_file() {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut file.take(LIMIT + 1), &mut copy)?;
            copy.rewind()?;
            file = copy;
        }
        if file.metadata()?.len() > LIMIT {
            return Err(io::Error::other("it is over the limit of 64 MiB for `attachments`"));
        }
        let (size, sha256) = checksum((&file).take(LIMIT + 1))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let attachment = Attachment { name, size, sha256 };
        Ok(Self { path: path.to_owned(), file: Arc::new(file), attachment })
    }

    async fn chunk(&self, offset: u64) -> Result<Vec<u8>> {
        let file = Arc::clone(&self.file);
        let length = (self.attachment.size - offset).min(CHUNK_BYTES as u64) as usize;
        let read = blocking(move || {
            let mut chunk = vec![0; length];
            file.read_exact_at(&mut chunk, offset).map(|()| chunk).map_err(|error| {
                match error.kind() {
                    io::ErrorKind::UnexpectedEof => io::Error::other("it shrank while it was sent"),
                    _ => error,
                }
            })
        });
        read.await.map_err(|cause| Error::Attach { path: self.path.clone(), cause })
    }
}

/// One attempt. The inner error is a failure on this machine, which no retry would cure.
pub(crate) async fn send(
    channel: Authorized,
    handoff: Handoff,
    files: &[Upload],
    timer: &Timer,
) -> Result<Result<TransferResponse>, Status> {
    let (chunks, queued) = mpsc::channel(2);
    let parts = tokio_stream::once(Part::Handoff(handoff)).chain(ReceiverStream::new(queued));
    let requests = parts.map(|part| UploadRequest { part: Some(part) });
    let mut answers = TransferServiceClient::new(channel).upload(requests).await?.into_inner();
    if let Some(Event::Result(result)) = answers.message().await?.ok_or_else(unanswered)?.event {
        return Ok(Ok(result));
    }
    let feeding = async move {
        for file in files {
            for offset in (0..file.attachment.size).step_by(CHUNK_BYTES) {
                // The answer says why the stream has closed.
                if chunks.send(Part::Chunk(file.chunk(offset).await?.into())).await.is_err() {
                    return Ok(());
                }
                timer.reset();
            }
        }
        Ok(())
    };
    tokio::select! {
        Err(error) = feeding => Ok(Err(error)),
        answer = answers.message() => Ok(match answer?.ok_or_else(unanswered)?.event {
            Some(Event::Result(result)) => Ok(result),
            _ => Err(Error::UnknownAnswer),
        }),
    }
}
