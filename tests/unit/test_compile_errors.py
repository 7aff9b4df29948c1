"""Why torch.compile failed, and the remedy for each kind of image. The texts are rebuilt from the code that prints them."""

import pytest

from plugins.module_utils._system.compile_errors import CAUSES, UNKNOWN, compile_broken

FAILED = "InductorError: CppCompileError: C++ compile error\n\nCommand:\ng++ /tmp/c.cpp -shared -fPIC -o /tmp/c.so\n\nOutput:\n"
EXAMPLES = {
    "the compiled kernel gave a wrong result: element [77] is 3.0, not 2.0": "its result is wrong",
    "no end after 300 s\n": "it did not end in time",
    "its process was killed by signal 6 (Aborted)\nLLVM ERROR: out of memory": "it crashed",
    "InductorError: InvalidCxxCompiler: No working C++ compiler found in config.cpp.cxx: (None, 'g++')": "there is no C and C++ compiler",
    "InductorError: RuntimeError: Failed to find C compiler. Please specify via CC environment variable": "there is no C and C++ compiler",
    "InductorError: FileNotFoundError: [Errno 2] No such file or directory: '/opt/gcc/bin/gcc'": "there is no C and C++ compiler",
    "ImportError: /tmp/c.so: failed to map segment from shared object": "it cannot write or run code in the temporary folder",
    f"{FAILED}cc1plus: fatal error: closing /tmp/a.s: No space left on device": "it cannot write or run code in the temporary folder",
    f"{FAILED}/tmp/c.cpp:3:10: fatal error: Python.h: No such file or directory": "Python's headers are missing",
    "CalledProcessError: Command '['gcc']' returned 1.\nm.c:5: fatal error: Python.h: No such file": "Python's headers are missing",
    f"{FAILED}/tmp/c.cpp:9:10: fatal error: 'omp.h' file not found": "the compiler lacks headers or libraries",
    f"{FAILED}g++: error: unrecognized command line option '-std=c++20'": "the compiler does not fit this PyTorch",
    "InductorError: AssertionError: libcuda.so cannot found!": "Triton does not find the driver's library",
    "CalledProcessError: Command '['gcc']' returned 1.\n/usr/bin/ld: cannot find -lcuda": "Triton does not find the driver's library",
    "GPUTooOldForTriton: Found Tesla P100 which is too old to be supported by the triton GPU compiler": "the card is too old for Triton",
    "TritonMissing: Cannot find a working triton installation.": "Triton is missing, or belongs to another PyTorch",
    "ImportError: cannot import name 'triton_key' from 'triton.compiler.compiler'": "Triton is missing, or belongs to another PyTorch",
    "ptxas fatal : Value 'sm_121a' is not defined for option 'gpu-name'": "its Triton does not know this card or its driver",
    "RuntimeError: Dynamo is not supported on Python 3.12+": "this PyTorch cannot compile with this Python",
    f"{FAILED}/tmp/c.cpp:12:1: internal compiler error: in a pass": "the compiler failed",
    "KeyError: 'something new'": UNKNOWN.words,
}


@pytest.mark.parametrize("error", EXAMPLES)
def test_each_cause_is_named_in_a_warning_about_the_image(error):
    found = compile_broken("cuda:0", error, "nerdctl")
    assert (found["code"], found["severity"], found["category"]) == ("compile_broken", "warning", "image")
    assert found["message"].startswith(f"cuda:0: torch.compile fails: {EXAMPLES[error]} (")


def test_every_cause_has_an_example():
    assert {cause.words for cause in CAUSES} <= set(EXAMPLES.values())


@pytest.mark.parametrize(
    ("engine", "words"),
    [("conda", "pytorch_update=true"), ("pip", "on the node"), ("apptainer", "pytorch_site_image"), ("podman", "pytorch_images")],
)
def test_the_remedy_fits_the_kind_of_image(engine, words):
    assert words in compile_broken("cpu", "RuntimeError: Failed to find C compiler.", engine)["remedy"]
