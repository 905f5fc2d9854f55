"""A CSI plugin for the tests, controller and node in one. It runs under raw_exec, as root.

Usage: csi_plugin.py STORE NODE

Every instance shares STORE, which stands for the storage system:

    volumes/NAME     a volume's files
    attached/NAME    the one node that the volume is attached to
    snapshots/NAME   the name of a snapshot's volume
    calls            a line for each call about a volume
    hold             while this exists, detaching does not finish

A volume can be mounted only where it is attached, and only with the secret `key = "hush"`.
"""

import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

# Protocol buffers, by the field numbers in the CSI specification.
Request = defaultdict[int, list[bytes]]
Reply = list[tuple[int, "int | str | bytes | Reply"]]

# Where a client supposes that its plugin's directory is mounted.
STAGE_PUBLISH_BASE_DIR = "/local/csi"
PLUGIN_ID = "disks"
ZONE: Reply = [(1, [(1, "zone"), (2, "a")])]
VARINT, SIZED = 0, 2


def varint(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + varint(rest) if rest else bytes([low])


def encode(reply: Reply) -> bytes:
    out = b""
    for field, value in reply:
        if isinstance(value, int):
            out += varint(field << 3 | VARINT) + varint(value)
        else:
            data = encode(value) if isinstance(value, list) else os.fsencode(value)
            out += varint(field << 3 | SIZED) + varint(len(data)) + data
    return out


def split_varint(data: bytes) -> tuple[int, bytes]:
    length = next(at for at, byte in enumerate(data) if byte < 128) + 1
    return sum((byte & 127) << 7 * at for at, byte in enumerate(data[:length])), data[length:]


def decode(data: bytes) -> Request:
    """Gives a number as its decimal digits."""
    request: Request = defaultdict(list)
    while data:
        tag, data = split_varint(data)
        value, data = split_varint(data)
        if tag & 7 == SIZED:
            request[tag >> 3].append(data[:value])
            data = data[value:]
        else:
            request[tag >> 3].append(str(value).encode())
    return request


def text(request: Request, field: int) -> str:
    return request[field][0].decode()


def required_bytes(request: Request) -> int:
    ranges = [decode(data) for data in request[2]]
    return next((int(text(asked, 1)) for asked in ranges if asked[1]), 1 << 20)


def capabilities(*kinds: int) -> Reply:
    return [(1, [(1, [(1, kind)])]) for kind in kinds]


class Refusal(Exception):
    """The call's precondition does not hold."""


class Plugin:
    """Each method that starts with a capital answers the call of that name."""

    def __init__(self, store: Path, node: str) -> None:
        self.store, self.node = store, node
        data_dir = Path(os.environ["NOMAD_ALLOC_DIR"]).parents[2]
        self.own_dir = data_dir / "client/csi/monolith" / PLUGIN_ID
        for part in ("volumes", "attached", "snapshots"):
            (store / part).mkdir(exist_ok=True)

    def target(self, path: str) -> Path:
        return self.own_dir / Path(path).relative_to(STAGE_PUBLISH_BASE_DIR)

    def holder(self, volume: str) -> str | None:
        mark = self.store / "attached" / volume
        return mark.read_text() if mark.exists() else None

    def snapshot(self, name: str) -> Reply:
        source = (self.store / "snapshots" / name).read_text()
        return [(1, [(1, 1 << 20), (2, name), (3, source), (4, [(1, 1)]), (5, True)])]

    def GetPluginInfo(self, _: Request) -> Reply:
        return [(1, "test.drover"), (2, "1.0.0")]

    def GetPluginCapabilities(self, _: Request) -> Reply:
        controller, topology = 1, 2
        return capabilities(controller, topology)

    def Probe(self, _: Request) -> Reply:
        return [(1, [(1, True)])]

    def ControllerGetCapabilities(self, _: Request) -> Reply:
        create, attach, list_volumes, snapshot, list_snapshots, expand = 1, 2, 3, 5, 6, 9
        return capabilities(create, attach, list_volumes, snapshot, list_snapshots, expand)

    def NodeGetCapabilities(self, _: Request) -> Reply:
        expand = 3
        return capabilities(expand)

    def NodeGetInfo(self, _: Request) -> Reply:
        return [(1, self.node), (3, ZONE)]

    def CreateVolume(self, request: Request) -> Reply:
        directory = self.store / "volumes" / text(request, 1)
        directory.mkdir(exist_ok=True)
        # Tasks run as nobody.
        directory.chmod(0o777)
        return [(1, [(1, required_bytes(request)), (2, directory.name), (5, ZONE)])]

    def ValidateVolumeCapabilities(self, request: Request) -> Reply:
        if not (self.store / "volumes" / text(request, 1)).exists():
            raise Refusal("no such volume")
        confirmed: Reply = [(2, capability) for capability in request[3]]
        return [(1, confirmed)]

    def DeleteVolume(self, request: Request) -> Reply:
        shutil.rmtree(self.store / "volumes" / text(request, 1))
        return []

    def ListVolumes(self, _: Request) -> Reply:
        return [(1, [(1, [(2, name)])]) for name in os.listdir(self.store / "volumes")]

    def ControllerPublishVolume(self, request: Request) -> Reply:
        volume, node = text(request, 1), text(request, 2)
        if self.holder(volume) not in (None, node):
            raise Refusal("it is attached to another node")
        (self.store / "attached" / volume).write_text(node)
        return [(1, [(1, "node"), (2, node)])]

    def ControllerUnpublishVolume(self, request: Request) -> Reply:
        while (self.store / "hold").exists():
            time.sleep(0.05)
        if self.holder(text(request, 1)) == text(request, 2):
            (self.store / "attached" / text(request, 1)).unlink(missing_ok=True)
        return []

    def ControllerExpandVolume(self, request: Request) -> Reply:
        return [(1, required_bytes(request)), (2, True)]

    def CreateSnapshot(self, request: Request) -> Reply:
        (self.store / "snapshots" / text(request, 2)).write_text(text(request, 1))
        return self.snapshot(text(request, 2))

    def ListSnapshots(self, _: Request) -> Reply:
        return [(1, self.snapshot(name)) for name in os.listdir(self.store / "snapshots")]

    def DeleteSnapshot(self, request: Request) -> Reply:
        (self.store / "snapshots" / text(request, 1)).unlink()
        return []

    def NodePublishVolume(self, request: Request) -> Reply:
        volume, target = text(request, 1), self.target(text(request, 4))
        if self.holder(volume) != self.node or not request[2]:
            raise Refusal("it is not attached to this node")
        if [text(decode(secret), 2) for secret in request[7]] != ["hush"]:
            raise Refusal("the secret is wrong")
        target.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "--bind", self.store / "volumes" / volume, target], check=True)
        return []

    def NodeUnpublishVolume(self, request: Request) -> Reply:
        # It may have been done already.
        subprocess.run(["umount", "--quiet", self.target(text(request, 2))], check=False)
        return []

    def NodeExpandVolume(self, _: Request) -> Reply:
        return []


class Handler(grpc.GenericRpcHandler):
    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin

    def service(
        self, handler_call_details: grpc.HandlerCallDetails
    ) -> "grpc.RpcMethodHandler[Request, Reply]":
        name = handler_call_details.method.rpartition("/")[2]
        method: Callable[[Request], Reply] = getattr(self.plugin, name)

        def answer(request: Request, context: grpc.ServicerContext) -> Reply:
            if name.endswith("Volume"):
                with (self.plugin.store / "calls").open("a") as calls:
                    calls.write(f"{name} {text(request, 1)}\n")
            try:
                return method(request)
            except Refusal as refusal:
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(refusal))

        return grpc.unary_unary_rpc_method_handler(answer, decode, encode)


def main() -> None:
    store, node = sys.argv[1:]
    server = grpc.server(ThreadPoolExecutor(8), [Handler(Plugin(Path(store), node))])
    server.add_insecure_port(os.environ["CSI_ENDPOINT"])
    server.start()
    # Bounded, so that it ends even if the test is killed.
    server.wait_for_termination(timeout=600)


if __name__ == "__main__":
    main()
