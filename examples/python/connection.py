"""How both examples reach a service."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import grpc

# A broken connection shows as any of these.
BROKEN = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
}
LOOPBACK = {"localhost", "127.0.0.1", "::1"}
# Without pings, a subscriber would wait for ever on a connection that died silently.
OPTIONS = [("grpc.keepalive_time_ms", 20_000), ("grpc.http2.max_pings_without_data", 0)]


def is_transient(error: grpc.RpcError) -> bool:
    """Whether to call again. Every other failure needs a person."""
    is_busy = any(item.key == "grpc-retry-pushback-ms" for item in error.trailing_metadata() or ())
    return is_busy or error.code() in BROKEN


def bearer() -> tuple[tuple[str, str]]:
    return (("authorization", f"Bearer {os.environ['XFER_TOKEN']}"),)


def dial(address: str) -> grpc.Channel:
    """Takes unix:PATH, HOST:PORT (TLS unless loopback), http://… or https://…."""
    if address.startswith("unix:"):
        # The default authority is the socket's path, which is not a valid host name.
        return grpc.insecure_channel(address, [*OPTIONS, ("grpc.default_authority", "localhost")])
    url = urlsplit(address if "://" in address else f"//{address}")
    if url.scheme == "http" or (not url.scheme and url.hostname in LOOPBACK):
        return grpc.insecure_channel(url.netloc, OPTIONS)
    ca_file = os.environ.get("XFER_CA_FILE")
    authorities = Path(ca_file).read_bytes() if ca_file else None
    return grpc.secure_channel(url.netloc, grpc.ssl_channel_credentials(authorities), OPTIONS)
