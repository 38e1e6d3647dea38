"""Saves each handoff with its files, prints its envelope, then acks it. Reconnects for ever."""

import argparse
import os
import random
import socket
import sys
import time
import uuid
from pathlib import Path

import attachments
import grpc
from connection import bearer, dial, is_transient
from xfer.v1.handoff_pb2 import Workspace
from xfer.v1.mailbox_pb2 import AckRequest, Agent, ConsumerOptions, Envelope, SubscribeRequest
from xfer.v1.mailbox_pb2_grpc import MailboxServiceStub

ACK_TIMEOUT = 10


def handle(envelope: Envelope, doc_dir: Path) -> None:
    """A handoff may come twice, so whatever replaces this must be safe to repeat."""
    # Only the file's name is taken from the server.
    (doc_dir / Path(envelope.doc_path).name).write_bytes(envelope.handoff.document.encode())
    print(envelope.text, end="\n\n", flush=True)


def take_mail(request: SubscribeRequest) -> None:
    with dial(os.environ["XFER_RECEIVER"]) as channel:
        mailbox = MailboxServiceStub(channel)
        for event in mailbox.Subscribe(request, metadata=bearer()):
            if event.HasField("envelope"):
                attachments.save(mailbox, event.envelope.handoff, Path(request.doc_dir))
                handle(event.envelope, Path(request.doc_dir))
                ack = AckRequest(agent=request.agent.name, ids=[event.envelope.handoff.id])
                mailbox.Ack(ack, ACK_TIMEOUT, metadata=bearer())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("doc_dir", type=Path, help="where to save documents")
    args = parser.parse_args()

    args.doc_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    here = Workspace(cwd=os.getcwd(), machine=socket.gethostname())
    request = SubscribeRequest(
        agent=Agent(name=args.name, workspace=here),
        # Kept across reconnects, so that a new stream replaces this process's dead one.
        instance_id=uuid.uuid4().hex,
        doc_dir=str(args.doc_dir.resolve()),
        options=ConsumerOptions(saves_attachments=True),
    )
    while True:
        try:
            take_mail(request)
        except grpc.RpcError as error:
            if not is_transient(error):
                sys.exit(error.details())
            print(f"reconnecting: {error.details()}", file=sys.stderr)
        time.sleep(random.uniform(0.5, 1.5))


if __name__ == "__main__":
    main()
