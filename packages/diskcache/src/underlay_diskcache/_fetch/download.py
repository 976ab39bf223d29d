"""One download, from the first request to the checked file in its place."""

import gzip
import shutil
import zlib
from pathlib import Path

from .._tiers.claim import Claim
from .._tiers.filesystems import network_filesystem
from .._tiers.shared.tier import open_remote
from .destination import Destination, sha256_of
from .request import FetchError, Request
from .transfer import Partial, temporary, transfer


def claim(destination: Destination) -> Claim:
    """Callers that want one file take turns: by a lock, or on a network mount, by a lease."""
    digest = bytes.fromhex(destination.key)
    if network_filesystem(destination.state):
        return Claim(None, digest, [open_remote(destination.state)])
    return Claim(str(destination.state / "locks"), digest, ())


def download(request: Request, destination: Destination) -> None:
    folder = destination.path.parent
    folder.mkdir(parents=True, exist_ok=True)
    partial = Partial(folder, request.source, destination.progress)
    try:
        transfer(request, partial, request.display.rpartition("/")[2][-40:])
    except BaseException:
        if not (partial.validator and partial.size):  # else the next call resumes it
            partial.discard()
        raise
    try:
        found = sha256_of(partial.path) if request.sha256 else None
        if found == request.sha256:
            _finish(request, partial.path, destination)
            return
        if not partial.inherited:
            raise FetchError(
                f"{request.display} has the SHA-256 {found}, but {request.sha256} was expected. "
                "The file has changed on the server, or the digest is of another file"
            )
    finally:
        partial.discard()
    download(request, destination)  # what an earlier call left may be what was wrong


def _finish(request: Request, downloaded: Path, destination: Destination) -> None:
    if not request.gunzip:
        destination.publish(downloaded)
        return
    unpacked = temporary(downloaded.parent)
    try:
        with gzip.open(downloaded) as source, unpacked.open("xb") as target:
            if not downloaded.stat().st_size:
                raise EOFError("it is empty")
            shutil.copyfileobj(source, target, 1 << 20)
        destination.publish(unpacked)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FetchError(f"gunzip=True, but {request.display} is not whole gzip: {error}") from None
    finally:
        unpacked.unlink(missing_ok=True)
