"""Uploads and saves a handoff's files, in chunks that a stock client's 4 MiB limit lets through."""

import hashlib
import queue
from collections.abc import Iterator
from pathlib import Path

from connection import bearer
from xfer.v1.handoff_pb2 import Attachment, Handoff
from xfer.v1.mailbox_pb2 import ReadAttachmentRequest
from xfer.v1.mailbox_pb2_grpc import MailboxServiceStub
from xfer.v1.transfer_pb2 import TransferResponse, UploadRequest
from xfer.v1.transfer_pb2_grpc import TransferServiceStub

CHUNK_BYTES = 1 << 20
# Enough for 64 MiB on a slow link.
TIMEOUT = 600


def describe(path: Path) -> Attachment:
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return Attachment(name=path.name, size=file.tell(), sha256=sha256)


def upload(service: TransferServiceStub, handoff: Handoff, paths: list[Path]) -> TransferResponse:
    """The bytes follow only once the service is ready, so a refusal costs no upload."""
    is_ready: queue.Queue[bool] = queue.Queue()

    def requests() -> Iterator[UploadRequest]:
        yield UploadRequest(handoff=handoff)
        if not is_ready.get():
            return
        for path in paths:
            with path.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield UploadRequest(chunk=chunk)

    responses = service.Upload(requests(), TIMEOUT, metadata=bearer())
    try:
        response = next(responses)
        if response.HasField("ready"):
            is_ready.put(True)
            response = next(responses)
        return response.result
    finally:
        is_ready.put(False)


def save(mailbox: MailboxServiceStub, handoff: Handoff, doc_dir: Path) -> None:
    """Puts each file where the envelope says that it is."""
    for attachment in handoff.attachments:
        # Only the last part of each name is taken from the server.
        folder = doc_dir / Path(f"pi-xfer-{handoff.id}.files").name
        folder.mkdir(exist_ok=True)
        path = folder / Path(attachment.name).name
        request = ReadAttachmentRequest(id=handoff.id, name=attachment.name)
        with path.open("wb") as file:
            for response in mailbox.ReadAttachment(request, TIMEOUT, metadata=bearer()):
                file.write(response.chunk)
        if describe(path) != attachment:
            raise OSError(f"{path} is not as it was sent")
