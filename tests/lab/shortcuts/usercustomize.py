"""For root's Python on a lab machine. It would compile every file of a packed module at each execution. This keeps the result."""

import importlib.util
import marshal
import os
import zipimport

FOLDER = "/opt/lab-bytecode"
compile_afresh = zipimport._compile_source


def compile_once(name, source):
    path = f"{FOLDER}/{importlib.util.source_hash(source).hex()}"  # The hash differs between Pythons.
    if not os.path.exists(path):
        unfinished = f"{path}.{os.urandom(4).hex()}"
        with open(unfinished, "wb") as stream:
            marshal.dump(compile_afresh(name, source), stream)
        os.replace(unfinished, path)
    with open(path, "rb") as stream:
        return marshal.loads(stream.read())


zipimport._compile_source = compile_once
