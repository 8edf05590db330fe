"""Which OS user is at the other end of a loopback connection. Linux tells: see sock_diag(7)."""

import ipaddress
import os
import socket
import struct
import sys

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ESTABLISHED = 1
_HEADER = struct.Struct("=IHHII")  # nlmsghdr: length, type, flags, sequence, port
_QUESTION = struct.Struct("=BBxxI")  # inet_diag_req_v2: family, protocol, states
_SOCKET_ID = struct.Struct("!HH16s16s4x8s")  # ports, addresses, any interface, cookie
_ANSWER = struct.Struct("=xBxx48x12xI")  # inet_diag_msg: state, uid
_NO_COOKIE = b"\xff" * 8


def is_own_connection(client: Address, server: Address) -> bool:
    if sys.platform != "linux":
        return False
    try:
        return _owner(client, server) == os.geteuid()
    except (OSError, ValueError):
        return False


def can_tell_owners() -> bool:
    """Tried on a connection of our own, since a sandbox or an emulated kernel may not answer."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as client,
    ):
        return is_own_connection(client.getsockname(), listener.getsockname())


def _owner(client: Address, server: Address) -> int | None:
    source, destination = ipaddress.ip_address(client[0]), ipaddress.ip_address(server[0])
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    question = _QUESTION.pack(family, socket.IPPROTO_TCP, 1 << _ESTABLISHED)
    question += _SOCKET_ID.pack(client[1], server[1], source.packed, destination.packed, _NO_COOKIE)
    header = _HEADER.pack(_HEADER.size + len(question), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + question)
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid = _ANSWER.unpack_from(answer, _HEADER.size)
    # A socket that its client has closed belongs to nobody, which the kernel reports as root.
    return int(uid) if state == _ESTABLISHED else None
