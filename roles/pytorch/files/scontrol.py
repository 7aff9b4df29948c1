"""Stands in for scontrol in a SIF. It has the launcher's job helper run the host's, and prints that one's answer."""

from __future__ import annotations

import json
import os
import socket
import sys


def main(arguments: list[str]) -> int:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(f"\0{os.environ['TORCHYARD_SCONTROL']}")
            connection.sendall(f"{json.dumps(arguments)}\n".encode())
            with connection.makefile("rb") as stream:
                answer = json.load(stream)
    except (OSError, KeyError, ValueError) as error:
        print(f"scontrol: the host's own is out of this container's reach: {error!r}", file=sys.stderr)
        return 1
    sys.stdout.write(answer["stdout"])
    sys.stderr.write(answer["stderr"])
    return int(answer["status"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
