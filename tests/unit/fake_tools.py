"""A skopeo and a nerdctl that keep their images in a JSON file, and log their calls there. Each yields what it prints.

Usage: fake_tools.py FILE TOOL ARGUMENT...
"""

import json
import os
import sys
import time


class Fatal(Exception):
    """Ends a tool with this message."""


def result_line(record):
    return f"TORCHYARD-RESULT {json.dumps(record)}\n"


def wait_for(path):
    """Return when this file appears. The limit only keeps a failed test from leaving a process behind."""
    deadline = time.monotonic() + 120
    while not os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.05)


def skopeo(world, words, flags):
    """world["registries"] is reference -> manifest, and world["refusing"] lists the hosts that are down."""

    def manifest(place):
        reference = place.removeprefix("docker://")
        host = reference.partition("/")[0]
        if host in world["refusing"]:
            cause = f'Get "https://{host}/v2/": dial tcp 192.0.2.1:443: connect: connection refused'
            raise Fatal(f'Error parsing image name "{place}": pinging container registry {host}: {cause}')
        if reference not in world["registries"]:
            raise Fatal(f'Error parsing image name "{place}": reading manifest 1 in {host}/lab/app: manifest unknown')
        return world["registries"][reference]

    if "--version" in flags:
        yield "skopeo version 1.9.3\n"
    elif words[0] == "inspect":
        text = manifest(words[1])
        yield world["configs"][json.loads(text)["config"]["digest"]] if "--config" in flags else text
    elif words[0] == "copy":
        if world["copy_waits_for"]:
            wait_for(world["copy_waits_for"])
        if words[1].startswith("dir:"):
            with open(f"{words[1][4:]}/manifest.json") as stream:
                text, digest = stream.read(), f"sha256:{os.readlink(stream.name)}"
        else:
            text, digest = manifest(words[1]), words[1].partition("@")[2]
        repository = words[2].removeprefix("docker://").rpartition(":")[0]
        world["registries"][f"{repository}@{digest}"] = text


def keep_loaded(load):
    """Keep the file load["mark"] for as long as the cards are under load: until the file load["until"] appears."""
    open(load["mark"], "w").close()
    wait_for(load["until"])
    os.remove(load["mark"])


def nerdctl(world, words, flags):
    """world["images"] is name -> digest. The probe passes on every device, except in the images of world["bad"]."""
    images = world["images"]
    if world["stopped"]:
        raise Fatal("cannot access containerd socket")
    if words[0] == "version":
        yield "v2.0.3\n"
    elif words[:2] == ["image", "inspect"] and words[2] in images:
        yield f"{words[2]} {images[words[2]]}\n"
    elif words[:2] == ["image", "inspect"]:
        yield from (f"{name} {target}\n" for name, target in images.items() if target == words[2])
    elif words[0] == "pull":
        if words[1] not in world["registries"]:
            raise Fatal(f"{words[1]}: not found")
        images[words[1]] = words[1].partition("@")[2]
    elif words[0] == "tag":
        images[words[2]] = images[words[1]]
    elif words[0] == "rmi":
        del images[words[1]]
    elif words[0] == "run" and words[-2].endswith("allreduce.py"):
        yield result_line(world["allreduce"])
    elif words[0] == "run" and words[-2].endswith("links.py"):
        yield result_line({"pairs": []})
    elif words[0] == "run" and any(flag.startswith(("--volume=/usr:", "--bad")) for flag in flags):
        raise Fatal('exec: "python3": executable file not found in $PATH')
    elif words[0] == "run":
        if world["load"]:
            keep_loaded(world["load"])
        for device in json.loads(words[-1])["devices"]:
            record = {"device": device["device"], "ran_on": {}, "matmul_tflops": {"fp32": 1.5}, "matmul_spread": {"fp32": 0}}
            if json.loads(words[-1])["level"] == "full" and json.loads(words[-1]).get("sweep", True):
                record["memory_swept_mib"] = 1024
            if world["load"]:
                first, last = world["load"]["burn_in"][device["device"]]
                record["burn_in"] = {"seconds": 5.0, "first_tflops": first, "tflops": last}
            if device["device"] in world["bad"].get(words[1], []):
                record["error"] = {"code": "wrong_result", "message": "one element is wrong"}
            yield result_line(record)


def answer(path, tool, arguments, environ):
    """Return a tool's exit status, its stdout and its stderr."""
    if arguments[-1].endswith("own_folders.py"):
        return 0, result_line({"own": ["/opt/conda"], "writable": []}), ""
    if any("Entrypoint" in word for word in arguments):
        return 0, "null\n", ""
    with open(path) as stream:
        world = json.load(stream)
    words, flags = [word for word in arguments if not word.startswith("-")], [word for word in arguments if word.startswith("-")]
    world["calls"].append({"tool": tool, "words": words, "argv": arguments, "proxy": environ.get("HTTPS_PROXY")})
    try:
        return 0, "".join({"skopeo": skopeo, "nerdctl": nerdctl}[tool](world, words, flags)), ""
    except Fatal as fatal:
        return 1, "", f'time="2026-01-01T00:00:00Z" level=fatal msg={json.dumps(str(fatal))}\n'
    finally:
        with open(path, "w") as stream:
            stream.write(json.dumps(world))


if __name__ == "__main__":
    status, output, error = answer(sys.argv[1], sys.argv[2], sys.argv[3:], os.environ)
    sys.stdout.write(output)
    sys.stderr.write(error)
    sys.exit(status)
