"""Sends a markdown file and any attachments, as an agent here, and prints the handoff's id."""

import argparse
import os
import socket
import sys
import time
import uuid
from pathlib import Path

import attachments
import grpc
from connection import bearer, dial, is_transient
from xfer.v1.handoff_pb2 import Handoff, Workspace
from xfer.v1.transfer_pb2 import TransferRequest, TransferResponse
from xfer.v1.transfer_pb2_grpc import TransferServiceStub

PAUSES = (0.25, 0.5, 1, 2, 4, 8)
# sender-svc waits up to 30 s for a receiver that is restarting.
TIMEOUT = 40


def transfer(handoff: Handoff, files: list[Path]) -> TransferResponse:
    with dial(os.environ["XFER_SENDER"]) as channel:
        service = TransferServiceStub(channel)
        if files:
            return attachments.upload(service, handoff, files)
        requests = iter([TransferRequest(handoff=handoff)])
        [answer] = service.Transfer(requests, TIMEOUT, metadata=bearer())
        return answer


def send(handoff: Handoff, files: list[Path]) -> TransferResponse:
    """Every try has the same id, so a handoff whose receipt was lost is not stored twice."""
    for pause in PAUSES:
        try:
            return transfer(handoff, files)
        except grpc.RpcError as error:
            if not is_transient(error):
                raise
            print(f"trying {handoff.id} again: {error.details()}", file=sys.stderr)
            time.sleep(pause)
    return transfer(handoff, files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sender")
    parser.add_argument("recipient")
    parser.add_argument("file", type=Path)
    parser.add_argument("--attach", type=Path, action="append", default=[], metavar="FILE")
    args = parser.parse_args()

    handoff = Handoff(
        id=str(uuid.uuid4()),
        sender=args.sender,
        recipient=args.recipient,
        document=args.file.read_bytes().decode(),
        attachments=[attachments.describe(path) for path in args.attach],
        # A sender-svc on this machine adds the git facts.
        agent=Workspace(cwd=os.getcwd(), machine=socket.gethostname()),
    )
    try:
        answer = send(handoff, args.attach)
    except grpc.RpcError as error:
        sys.exit(f"{handoff.id} is not confirmed: {error.details()}")
    # A refusal is an answer, not a gRPC error.
    if not answer.HasField("accepted"):
        sys.exit(f"refused: {answer.refused.message}")
    print(answer.id)


if __name__ == "__main__":
    main()
