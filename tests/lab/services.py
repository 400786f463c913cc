"""A real two-node Slurm and a real S3 server, on loopback. The benchmarks use them too."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

ROOT = Path(__file__).parents[2]
SEAWEEDFS = ROOT / ".tools" / "services" / "weed"
NODES = ("n1", "n2")


class NotOnLoopback(Exception):
    pass


def daemon(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")


def own_address():
    """Slurm's daemons listen where the host's name leads, which Debian's installer makes 127.0.1.1."""
    name = socket.gethostname()
    with suppress(OSError):
        if (address := socket.gethostbyname(name)).startswith("127."):
            return address
    raise NotOnLoopback(f"Slurm would not listen on loopback: put `127.0.1.1 {name}` first in /etc/hosts")


def free_ports(count):
    """Below the range that the kernel hands to clients, so that none is taken before its server starts."""
    ports, port = [], 10_000 + os.getpid() * 37 % 15_000 + int(time.monotonic() * 50) % 5_000
    while len(ports) < count:
        port += 1
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            ports.append(port)
    return ports


class Service:
    def __init__(self):
        # munge wants every folder above its socket open to all, which pytest's are not.
        self.folder = Path(tempfile.mkdtemp(prefix="flow-service-"))
        self.folder.chmod(0o755)
        self.env = {}
        self.processes = {}

    def __enter__(self):
        with ExitStack() as cleanup:
            cleanup.callback(self.close)
            self.start()
            cleanup.pop_all()
        return self

    def __exit__(self, *_error):
        self.close()

    def close(self):
        for name in reversed(list(self.processes)):
            self.stop(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def launch(self, name, *command):
        with open(self.folder / f"{name}.out", "ab") as log:
            self.processes[name] = subprocess.Popen(
                [*map(str, command)],
                env={"PATH": os.environ["PATH"], "HOME": str(self.folder)} | self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self, name, number=signal.SIGKILL):
        process = self.processes.pop(name)
        process.send_signal(number)
        process.wait()

    def await_(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            dead = [name for name, process in self.processes.items() if process.poll() is not None]
            if dead or time.monotonic() > deadline:
                logs = [(self.folder / f"{name}.out").read_text()[-2000:] for name in dead or self.processes]
                raise RuntimeError("\n".join([f"{type(self).__name__} did not get there", *logs]))
            time.sleep(0.1)
        return value


class Slurm(Service):
    """The daemons run as whoever runs the tests. Each node claims 2 CPUs and 4 GB, and n2 a GPU."""

    @staticmethod
    def is_installed():
        return all(map(daemon, ("munged", "slurmctld", "slurmd", "sbatch")))

    def start(self):
        folder, host, user = self.folder, socket.gethostname().partition(".")[0], getpass.getuser()
        address = own_address()
        controller, *ports = free_ports(3)
        for name in ("state", *NODES):
            (folder / name).mkdir()
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": f"{host}({address})",
            "SlurmctldPort": controller,
            "SlurmUser": user,
            "SlurmdUser": user,
            "AuthType": "auth/munge",
            "AuthInfo": f"socket={folder}/munge.socket",
            "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            "StateSaveLocation": folder / "state",
            "SlurmdSpoolDir": folder / "%n",
            "SlurmctldPidFile": folder / "controller.pid",
            "SlurmdPidFile": folder / "%n.pid",
            "ProctrackType": "proctrack/linuxproc",
            "TaskPlugin": "task/none",
            "MpiDefault": "none",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_CPU_Memory",
            "DefMemPerCPU": 2048,
            "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0",
            "SlurmdParameters": "config_overrides",
            "JobAcctGatherType": "jobacct_gather/linux",
            "JobAcctGatherFrequency": "task=1",
            "JobAcctGatherParams": "OverMemoryKill",
            "GresTypes": "gpu",
            "ReturnToService": 2,
            "KillWait": 10,
            "MessageTimeout": 5,
            "MailProg": "/bin/true",
        }
        lines = [f"{key}={value}" for key, value in settings.items()]
        lines += [
            f"NodeName={node} NodeHostname={host} NodeAddr={address} Port={port} CPUs=2 RealMemory=4096"
            f" Features={features}"
            for node, port, features in zip(NODES, ports, ("a", "b Gres=gpu:1"), strict=True)
        ]
        lines += [
            "PartitionName=main Nodes=n1,n2 Default=YES State=UP",
            "PartitionName=second Nodes=n2 State=UP",
        ]
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
        (folder / "gres.conf").write_text("NodeName=n2 Name=gpu File=/dev/zero\n")
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}

        (folder / "munge.key").write_bytes(os.urandom(1024))
        (folder / "munge.key").chmod(0o400)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.launch("munge", daemon("munged"), "--foreground", f"--socket={folder}/munge.socket", *files)
        self.await_((folder / "munge.socket").exists)
        self.start_controller()
        for node in NODES:
            self.start_node(node)
        self.await_idle()

    def close(self):
        with suppress(Exception):
            self.clear()
        super().close()

    def start_controller(self):
        self.launch("controller", daemon("slurmctld"), "-D")

    def start_node(self, node):
        self.launch(node, daemon("slurmd"), "-D", "-N", node)

    def call(self, *command, check=True):
        options = {"env": os.environ | self.env, "capture_output": True, "text": True, "check": check}
        return subprocess.run([*map(str, command)], **options).stdout

    def await_idle(self):
        states = ("sinfo", "--noheader", "--Node", "--partition=main", "--format=%t")
        self.await_(lambda: self.call(*states, check=False).split() == ["idle"] * len(NODES))

    def jobs(self, *options):
        """The ids of those that have not ended."""
        return self.call("squeue", "--noheader", "--format=%i", *options).split()

    def job(self, job_id):
        words = self.call("scontrol", "--oneliner", "show", "job", job_id).split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def clear(self):
        """Back to two idle nodes, whatever a test has done."""
        if "controller" not in self.processes:
            self.start_controller()
        for node in set(NODES) - self.processes.keys():
            self.start_node(node)
        self.await_(lambda: "UP" in self.call("scontrol", "ping", check=False))
        for node in NODES:
            self.call("scontrol", "update", f"NodeName={node}", "State=RESUME", check=False)
        if jobs := self.jobs():
            self.call("scancel", *jobs)
        self.await_idle()


class S3(Service):
    """SeaweedFS. Its clients always get an endpoint and a key, so that none looks for a cloud."""

    KEY, SECRET = "flow-test-key", "flow-test-secret"
    READER, READER_SECRET = "flow-reader-key", "flow-reader-secret"

    @staticmethod
    def is_installed():
        return SEAWEEDFS.exists()

    def start(self):
        self.begin()
        self.await_ready()

    def begin(self):
        """It takes some twenty seconds to get ready, idle for most of them."""
        ports = free_ports(8)
        self.port = ports[-2]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
            for key, secret, actions in (
                (self.KEY, self.SECRET, ["Admin", "Read", "Write", "List"]),
                (self.READER, self.READER_SECRET, ["Read", "List"]),
            )
        ]
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        names = [
            f"-{server}.port{kind}"
            for server in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        self.launch(
            "server",
            *(SEAWEEDFS, "server", f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=64"),
            *("-s3", "-s3.port.iceberg=0", "-s3.config=s3.json"),
            *(f"{name}={port}" for name, port in zip(names, ports, strict=True)),
        )
        self._warm_up = ThreadPoolExecutor(1).submit(self._store_twice)

    def await_ready(self):
        self._warm_up.result()

    def _store_twice(self):
        """It answers some time before it can store, and then stalls once more."""
        for name in ("first", "second"):
            self.await_(lambda name=name: not self.processes or self._stores(name))

    def _stores(self, name):
        with suppress(Exception):
            return self.store("warm-up").put(name, name.encode() * 1000)
        return None

    def variables(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET,
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def store(self, prefix):
        from obstore.store import S3Store

        return S3Store(
            "flow",
            prefix=prefix,
            endpoint=self.endpoint,
            access_key_id=self.KEY,
            secret_access_key=self.SECRET,
            region="us-east-1",
            client_options={"allow_http": True, "timeout": timedelta(seconds=60)},
            retry_config={"max_retries": 0},
        )
