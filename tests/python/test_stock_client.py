"""What grpcio makes of a daemon that has too many connections."""

import contextlib
import resource
import socket

import grpc
import pytest

from daemons import PATIENCE_S
from web import wait_until

MAX_CONNECTIONS = 2048


def test_it_is_told_of_the_limit_and_gets_in_once_there_is_room(private_daemon):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most_files < 2 * MAX_CONNECTIONS:
        pytest.skip(f"a process may open only {most_files} files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    private_daemon.start("--device", "cpu")
    address = private_daemon.variables["GEMMD_ADDRESS"]

    def outcome():
        try:
            channel.unary_unary("/gemmd.v1.Gemmd/Status")(b"", timeout=PATIENCE_S)
        except grpc.RpcError as error:
            return error.code(), error.details()
        return "served"

    with grpc.insecure_channel(address) as channel:
        with contextlib.ExitStack() as idle:
            for _ in range(MAX_CONNECTIONS):
                connection = idle.enter_context(socket.socket(socket.AF_UNIX))
                connection.connect(address.removeprefix("unix:"))
            assert outcome() == (
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                "the daemon takes 2048 connections; close some",
            )
        wait_until(lambda: outcome() == "served")
