"""S3 and its compatibles.

s3fs supplies an aiobotocore client, so the user's AWS and fsspec settings apply. The requests go
to that client, because s3fs's files give no ETag or server time, and hold 50 MiB at a time.
"""

import asyncio
import contextlib
import os
import time
import weakref
from collections import deque
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import s3fs
from botocore.exceptions import ClientError
from s3fs.errors import translate_boto_error

from .backend import (
    LAYOUT,
    LEASE_BYTES,
    Absent,
    Backend,
    Bytes,
    Holder,
    Stored,
    TooLarge,
    blocks,
    sharded,
)

T = TypeVar("T")
Reply = dict[str, Any]

_PART = 5 << 20  # the least that S3 takes
_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 4
_SMALL_AT_ONCE = 32
_PAGE = 1000  # names in one listing
_COMPLETION = 1800.0  # seconds that a server may take to join the parts of an upload
# R2 answers 429 to a second write of one name within a second.
_BUSY = "429"
_BUSY_PAUSES = (1.1, 1.1, 2.2)

# A forked child must not finalize a client that it inherited: the two share an epoll descriptor, so
# closing the child's sockets would silence the parent's.
_inherited: list[object] = []


def _dispose(system: object, pid: int) -> None:
    if pid != os.getpid():
        _inherited.append(system)


class S3Backend(Backend):
    def __init__(self, url: str, timeout: float) -> None:
        super().__init__(url, timeout)
        self._bucket, _, prefix = url.partition("://")[2].partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._root = f"{self._prefix}{LAYOUT}/"
        self._system = system = s3fs.S3FileSystem(skip_instance_cache=True)
        system.config_kwargs = {
            "connect_timeout": timeout,
            "read_timeout": _COMPLETION,  # any other request is cancelled long before
            "max_pool_connections": _SMALL_AT_ONCE,
            "retries": {"mode": "standard", "total_max_attempts": 2},
            **system.config_kwargs,
        }
        weakref.finalize(self, _dispose, system, os.getpid())

    def read(self, name: str, limit: float) -> Iterator[bytes]:
        first = self._run(self._get(name, 0, _PART))
        size = _whole_size(first)
        if size > limit:
            raise TooLarge
        yield first["Body"]
        rest = (
            self._get(name, start, _PART, IfMatch=first["ETag"])
            for start in range(len(first["Body"]), size, _PART)
        )
        for reply in self._in_order(rest, _PARTS_AT_ONCE):
            yield reply["Body"]

    def read_many(self, names: Sequence[str], limit: int) -> Iterator[tuple[str, bytes | None]]:
        async def read_one(name: str) -> tuple[str, bytes | None]:
            try:
                reply = await self._get(name, 0, limit)
            except Absent:
                return name, b""
            return name, None if _whole_size(reply) > limit else reply["Body"]

        # One listing settles a thousand misses. It is given up once it has cost a tenth of asking.
        present: set[str] = set()
        for _, page in zip(range(len(names) // 100), self._pages(), strict=False):
            present.update(item["Key"] for item in page.get("Contents", ()))
            if not page.get("IsTruncated"):
                names = [name for name in names if self._key(name) in present]
            yield "", b""  # progress
        yield from self._in_order(map(read_one, names), _SMALL_AT_ONCE)

    def write(self, name: str, source: Iterable[Bytes], size: int) -> Iterator[None]:
        if size <= _PART:
            yield from self.write_many([(name, b"".join(source))])
            return
        upload = {"Key": self._key(name)}
        upload["UploadId"] = self._run(self._call("create_multipart_upload", **upload))["UploadId"]
        pieces = blocks(source, max(_PART, -(-size // _MOST_PARTS)))
        requests = (
            self._call("upload_part", PartNumber=number, Body=piece, **upload)
            for number, piece in enumerate(pieces, 1)
        )
        try:
            yield
            parts = []
            for number, reply in enumerate(self._in_order(requests, _PARTS_AT_ONCE), 1):
                parts.append({"PartNumber": number, "ETag": reply["ETag"]})
                yield
            yield from self._complete(name, MultipartUpload={"Parts": parts}, **upload)
        except BaseException:
            with contextlib.suppress(Exception):
                self._run(self._call("abort_multipart_upload", **upload))
            raise

    def _complete(self, name: str, **upload: Any) -> Iterator[None]:
        """Joining the parts can take minutes. It is progress while the server answers others."""
        request = self._call("complete_multipart_upload", **upload)
        joining = asyncio.run_coroutine_threadsafe(request, self._system.loop)
        deadline = time.monotonic() + _COMPLETION
        try:
            while not wait([joining], self.timeout / 8).done and time.monotonic() < deadline:
                self.holder(f"{name}.lease0")
                yield
            joining.result(0)
        finally:
            joining.cancel()

    def write_many(self, entries: Iterable[tuple[str, bytes]]) -> Iterator[None]:
        requests = (self._call("put_object", Key=self._key(n), Body=data) for n, data in entries)
        for _ in self._in_order(requests, _SMALL_AT_ONCE):
            yield

    def delete(self, names: Sequence[str]) -> Iterator[None]:
        requests = (self._call("delete_object", Key=self._key(name)) for name in names)
        for _ in self._in_order(requests, _SMALL_AT_ONCE):
            yield

    def listing(self) -> Iterator[Stored]:
        for page in self._pages():
            for item in page.get("Contents", ()):
                name = item["Key"].rpartition("/")[2]
                if item["Key"] == self._key(name):
                    yield Stored(name, item["Size"], _age(page, item["LastModified"]))

    def names(self, prefix: str) -> Iterator[str]:
        for page in self._pages(self._key(prefix)):
            yield from (item["Key"].rpartition("/")[2] for item in page.get("Contents", ()))

    def sweep(self, older_than: float) -> Iterator[None]:
        # The parts of an unfinished upload are billed, but not listed as objects.
        page = self._run(self._call("list_multipart_uploads", Prefix=self._root))
        for item in page.get("Uploads", ()):
            if "Initiated" in item and _age(page, item["Initiated"]) > older_than:
                upload = {"Key": item["Key"], "UploadId": item["UploadId"]}
                self._run(self._call("abort_multipart_upload", **upload))
            yield

    def claim(self, name: str, record: bytes, seconds: float) -> bool:
        try:
            self._run(self._ask("put_object", Key=self._key(name), Body=record, IfNoneMatch="*"))
        except OSError as error:
            if _code(error) in ("PreconditionFailed", "ConditionalRequestConflict", _BUSY):
                return False
            if _code(error) != "NotImplemented":  # a server with no conditional put has no leases
                raise
        return True

    def renew(self, name: str, record: bytes, seconds: float) -> None:
        self._run(self._call("put_object", Key=self._key(name), Body=record))

    def holder(self, name: str) -> Holder | None:
        with contextlib.suppress(Absent):
            reply = self._run(self._get(name, 0, LEASE_BYTES))
            return Holder(reply["Body"], _age(reply, reply["LastModified"]))
        return None

    def _key(self, name: str) -> str:
        return self._prefix + sharded(name)

    async def _call(self, method: str, **arguments: object) -> Reply:
        """Make a request, and wait out a server that is busy with that name."""
        for pause in _BUSY_PAUSES:
            try:
                return await self._ask(method, **arguments)
            except OSError as error:
                if _code(error) != _BUSY:
                    raise
            await asyncio.sleep(pause)
        return await self._ask(method, **arguments)

    async def _ask(self, method: str, **arguments: object) -> Reply:
        await self._system.set_session()
        client = await self._system.get_s3(self._bucket)
        # The user's settings for s3fs, such as encryption, go with each request that takes them.
        operation = client.meta.service_model.operation_model(
            client.meta.method_to_api_mapping[method]
        )
        settings = self._system.s3_additional_kwargs.items()
        taken = {name: value for name, value in settings if name in operation.input_shape.members}
        try:
            reply: Reply = await getattr(client, method)(Bucket=self._bucket, **taken | arguments)
        except ClientError as error:
            raise translate_boto_error(error) from error
        return reply

    async def _get(self, name: str, start: int, length: int, **conditions: str) -> Reply:
        span = f"bytes={start}-{start + length - 1}"
        try:
            reply = await self._call("get_object", Key=self._key(name), Range=span, **conditions)
        except OSError as error:
            # Not there, empty, or replaced since the first part. A missing bucket is a failure.
            if _code(error) in ("NoSuchKey", "InvalidRange", "PreconditionFailed"):
                raise Absent from None
            raise
        async with (body := reply["Body"]):
            return {**reply, "Body": await body.read()}

    def _pages(self, prefix: str = "") -> Iterator[Reply]:
        query = {"Prefix": prefix or self._root, "MaxKeys": _PAGE}
        while True:
            yield (page := self._run(self._call("list_objects_v2", **query)))
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def _run(self, request: Coroutine[Any, Any, T]) -> T:
        [result] = self._in_order([request], 1)
        return result

    def _in_order(self, requests: Iterable[Coroutine[Any, Any, T]], most: int) -> Iterator[T]:
        """Results in order, with more requests in flight for as long as they come back quickly.

        On a slow line, parallel requests would only share it, and all miss the deadline.
        """
        flying: deque[Future[T]] = deque()
        window = 1
        try:
            for request in requests:
                flying.append(asyncio.run_coroutine_threadsafe(request, self._system.loop))
                if len(flying) >= window:
                    began = time.monotonic()
                    result = flying[0].result(self.timeout)
                    if time.monotonic() - began < self.timeout / 20:
                        window = min(window + 1, most)
                    flying.popleft()
                    yield result
            while flying:
                yield flying[0].result(self.timeout)
                flying.popleft()
        finally:
            for future in flying:
                future.cancel()


def _code(error: OSError) -> object:
    """S3's own name for an error. Servers name that of status 429 in several ways."""
    response = getattr(error.__cause__, "response", {})
    is_busy = response.get("ResponseMetadata", {}).get("HTTPStatusCode") == 429
    return _BUSY if is_busy else response.get("Error", {}).get("Code")


def _whole_size(reply: Reply) -> int:
    return int(reply.get("ContentRange", "").rpartition("/")[2] or reply["ContentLength"])


def _age(reply: Reply, moment: Any) -> float:
    now = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
    return float((now - moment).total_seconds())
