"""Runs a GEMM with only gRPC, the proto and the standard library.

protoc -Iproto --include_imports -o gemmd.pb proto/gemmd/v1/gemmd.proto
python3 examples/stock_client.py gemmd.pb unix:PATH
"""

import fcntl
import mmap
import os
import socket
import struct
import sys
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory


def main(descriptors: str, address: str) -> None:
    files = descriptor_pb2.FileDescriptorSet.FromString(Path(descriptors).read_bytes()).file
    messages = message_factory.GetMessages(list(files))

    # A is 2x3, B is 3x2 and the output is 2x2, one after another.
    memfd = os.memfd_create("operands", os.MFD_ALLOW_SEALING)
    os.ftruncate(memfd, 64)
    fcntl.fcntl(memfd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    memory = mmap.mmap(memfd, 0)
    struct.pack_into("12f", memory, 0, *range(1, 13))

    with socket.socket(socket.AF_UNIX) as side, grpc.insecure_channel(address) as channel:
        side.connect(address.removeprefix("unix:") + ".attach")
        lines = side.makefile()
        token = lines.readline().strip()
        socket.send_fds(side, [b"+"], [memfd])
        ticket = int(lines.readline())

        def call(method: str, reply: str, **fields: Any) -> Any:
            request = messages[f"gemmd.v1.{method}Request"](**fields)
            send = channel.unary_unary(f"/gemmd.v1.Gemmd/{method}")
            answer = send(request.SerializeToString(), metadata=[("gemmd-token", token)])
            return messages[f"gemmd.v1.{reply}"].FromString(answer)

        buffer = call("RegisterBuffer", "Buffer", ticket=ticket).id
        gemm = {
            "problem": {"m": 2, "n": 2, "k": 3, "layout": "LAYOUT_NN", "a_dtype": "DTYPE_F32"},
            "a": {"buffer": buffer},
            "b": {"buffer": buffer, "offset_bytes": 24},
            "out": {"buffer": buffer, "offset_bytes": 48},
        }
        served = call("Run", "RunResponse", gemms=[gemm]).served[0]

    print(f"'{served.config}' gave", struct.unpack_from("4f", memory, 48))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])
