"""Usage: python -m lab prepare | prepare-large | up [NODES] | simulate NODE VENDOR | clear | down | exec COMMAND..."""

import sys

from . import cluster, daemon, hardware, machines, systems


def main(action="", *arguments):
    if action == "exec" and arguments:
        daemon.enter(arguments)
    elif action == "up" and daemon.inside():
        cluster.up(int(arguments[0]) if arguments else 3)
    elif action == "up":
        cluster.build()
        daemon.enter([sys.executable, "-m", "lab", "up", *arguments])
    elif action == "prepare":
        cluster.build_for_tests()
    elif action == "prepare-large":
        cluster.build_large()
        systems.build()
    elif action == "simulate":
        hardware.plug(machines.Machine(arguments[0]), getattr(hardware, arguments[1]))
    elif action == "clear":
        cluster.clear()
    elif action == "down":
        cluster.down()
    else:
        sys.exit(__doc__)


main(*sys.argv[1:])
