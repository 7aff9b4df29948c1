"""The mirror beside crane, both on the controller and into the same empty registry, and the mirror's memory."""

import contextlib
import os
import re
import threading
from collections import Counter
from pathlib import Path

from lab import cluster, images, machines, tools
from lab.cache import sh
from lab.site import Site, fetched

from .measuring import alternate, play, ratio_row, seconds

TRUST = machines.credentials() / "trust/ca.crt"
TARGET = f"{machines.REGISTRY_ADDRESSES['site']}:5000"


def mirror(site, names):
    """The seconds of the tasks that resolve and copy."""
    site.registry()
    sh("rm", "-rf", site.lock.parent)
    wanted = {"pytorch_images": {"cpu": names}, "pytorch_mirror_vendors": ["cpu"], "pytorch_mirror_platforms": [f"linux/{images.ARCH}"]}
    return play(site, "local_repo", pytorch_registry={"address": TARGET, "ca_file": str(TRUST)}, **wanted).seconds_of("Resolve|Mirror")


def mirror_speed(folder):
    shared, names = [images.noise_layer(folder, size) for size in (30, 220)], [f"bench/image{number}:1" for number in range(4)]
    for name in names:
        cluster.publish(name, [*shared, *(images.noise_layer(folder, size) for size in (300, 150, 50))])
    with contextlib.closing(Site(folder, [], None)) as site:

        def crane():
            site.registry()
            program, env = tools.from_conda("crane") / "bin/crane", {**os.environ, "SSL_CERT_FILE": str(TRUST)}
            return seconds(lambda: [sh(program, "copy", f"{cluster.UPSTREAM}/{name}", f"{TARGET}/{name}", env=env) for name in names])

        yield ratio_row("Mirror of four images over crane copy of each", *alternate(lambda: mirror(site, names), crane), 1.15)
        before = len(fetched(site.upstream))
        mirror(site, names)
        most = max(Counter(fetched(site.upstream, before))[layer["digest"]] for layer in shared)
        yield "Times that a shared layer is downloaded", str(most), "1", most == 1


def _resident(pid):
    with contextlib.suppress(OSError, TypeError):
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000
    return 0


def _mirror_processes():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if re.search(rb"^skopeo\0|AnsiballZ_image_mirror\.py\0$", path.read_bytes()):
                yield path.parent.name


def mirror_memory(folder):
    with contextlib.closing(Site(folder, [], None)) as site:
        site.env["ANSIBLE_PIPELINING"] = "false"  # so that the module's processes carry its name
        for megabytes in (500, 5000):
            cluster.publish(f"bench/size:{megabytes}", [images.noise_layer(folder, megabytes * share // 10) for share in (7, 2, 1)])
            samples, done = [], threading.Event()

            def watch(samples=samples, done=done):
                while not done.wait(0.05):
                    samples.append(sum(map(_resident, _mirror_processes())))

            threading.Thread(target=watch, daemon=True).start()
            mirror(site, [f"bench/size:{megabytes}"])
            done.set()
            yield f"Mirror's memory for an image of {megabytes:,} MB", f"{max(samples):.0f} MB", "200 MB", 0 < max(samples) < 200
