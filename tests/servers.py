"""Real Redis and S3 servers for tests and benchmarks, with every port on loopback."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from importlib.util import find_spec
from pathlib import Path

HOST = "127.0.0.1"
PASSWORD = "loopback-only-password"


class Unavailable(Exception):
    """This machine lacks a server or its client; the message says which."""


def or_skip(kind, folder):
    """`kind(folder)`, or a skip that names what is missing."""
    import pytest

    try:
        return kind(folder)
    except Unavailable as missing:
        pytest.skip(str(missing))


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def wait_until(condition, what, seconds=120):
    """The first true result of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


class Server:
    """A process that can be frozen, or stopped and started again (empty, on the same port)."""

    programs = ()
    client = ""

    def __init__(self, folder):
        self.program = next(filter(None, map(shutil.which, self.programs)), None)
        if not self.program:
            raise Unavailable(f"needs {' or '.join(self.programs)} on PATH")
        if not find_spec(self.client):
            raise Unavailable(f"needs the Python package {self.client}")
        self.folder = Path(folder) / self.programs[0]
        self.process = None
        [self.port] = free_ports(1)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        self.folder.mkdir(parents=True)
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [self.program, *self.arguments()],
                cwd=self.folder,
                env={"HOME": str(self.folder), "TMPDIR": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def ready():
            assert self.process.poll() is None, log.read_text(errors="replace")[-4000:]
            return self.answers()

        try:
            wait_until(ready, self.program)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None
            shutil.rmtree(self.folder)

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        """The kernel still accepts connections, and nothing answers them."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class RedisServer(Server):
    programs = ("redis-server", "valkey-server")
    client = "redis"

    @property
    def url(self):
        return f"redis://:{PASSWORD}@{HOST}:{self.port}/0"

    def arguments(self):
        return ["--bind", HOST, "--port", str(self.port), "--save", "", "--requirepass", PASSWORD]

    def connect(self):
        import redis

        return redis.Redis.from_url(self.url)

    def answers(self):
        import redis

        with contextlib.suppress(redis.RedisError), self.connect() as client:
            return client.ping()


class S3Server(Server):
    """SeaweedFS: a master, a volume server, a filer and the S3 gateway, in one process."""

    programs = ("weed",)
    client = "s3fs"
    bucket = "shared-cache"
    _access_key = "loopback-only-key"

    def __init__(self, folder):
        super().__init__(folder)
        self.port, *self._other_ports = free_ports(8)
        self.endpoint = f"http://{HOST}:{self.port}"

    @property
    def environment(self):
        """Points a client at this server alone: no profile, proxy or instance metadata."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "FSSPEC_S3_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self._access_key,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_SESSION_TOKEN": "",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": HOST,
            "no_proxy": HOST,
        }

    def arguments(self):
        keys = [{"accessKey": self._access_key, "secretKey": PASSWORD}]
        identity = {"name": "tests", "credentials": keys, "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        # One volume at a time, not seven: it would wait for servers to put the others on.
        (self.folder / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")
        ports = ["s3.port.grpc"]
        ports += [f"{s}.port{k}" for s in ("master", "volume", "filer") for k in ("", ".grpc")]
        return [
            "server",
            "-dir=.",
            f"-ip={HOST}",
            f"-ip.bind={HOST}",
            f"-s3.ip.bind={HOST}",
            "-master.telemetry=false",
            "-master.peers=none",
            "-volume.minFreeSpace=0",
            "-filer",
            "-filer.localSocket=filer.sock",
            "-s3",
            "-s3.config=s3.json",
            "-s3.iam=false",
            "-s3.localSocket=s3.sock",
            "-s3.port.iceberg=0",
            f"-s3.port={self.port}",
            *(f"-{name}={port}" for name, port in zip(ports, self._other_ports, strict=True)),
        ]

    def stop(self):
        super().stop()
        for port in self._other_ports:  # no option moves these sockets, and a kill leaves them
            for path in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                path.unlink()

    def connect(self):
        """A plain botocore client, which shares no code with ours."""
        import botocore.config
        import botocore.session

        session = botocore.session.Session()
        session.set_config_variable("config_file", os.devnull)
        return session.create_client(
            "s3",
            endpoint_url=self.endpoint,
            region_name="us-east-1",
            aws_access_key_id=self._access_key,
            aws_secret_access_key=PASSWORD,
            config=botocore.config.Config(proxies={}, retries={"total_max_attempts": 1}),
        )

    def answers(self):
        from botocore.exceptions import BotoCoreError, ClientError

        with contextlib.suppress(OSError, BotoCoreError, ClientError):
            socket.create_connection((HOST, self.port)).close()
            with contextlib.closing(self.connect()) as client:
                with contextlib.suppress(ClientError):  # made by an earlier try
                    client.create_bucket(Bucket=self.bucket)
                # It takes one write at once, and then stalls them all until it is 15 s old.
                return all(client.put_object(Bucket=self.bucket, Key=k, Body=b"?") for k in "ab")
