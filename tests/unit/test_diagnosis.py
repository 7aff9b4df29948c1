"""Error texts from the tools' issue trackers and from the lab."""

import json
import random
import re
import sys
from pathlib import Path

import pytest
from lab.cache import CHECKOUT

from plugins.module_utils._engines.known import ENGINES
from plugins.module_utils._problems import CODES, Failure
from plugins.module_utils._system import process, transfer
from plugins.module_utils._system.diagnosis import diagnose, of_tool
from plugins.module_utils._system.signatures import CONTAINER, SAME_CODE
from plugins.module_utils._system.tool_errors import BY_TOOL
from plugins.module_utils._vendors.known import VENDORS
from plugins.plugin_utils._fleet.outcomes import failure_of
from unit import container_error_examples, tool_error_examples

CASES = Path(__file__).resolve().parents[3] / "shared/cases/errors"
FAMILIES = (tool_error_examples, container_error_examples)
# The tool, its text, and the code and a part of the remedy that the text must get.
EXAMPLES = [(tool, text, *answer) for family in FAMILIES for tool, answers in family.TEXTS.items() for text, answer in answers.items()]


@pytest.mark.parametrize(("tool", "text", "code", "remedy"), EXAMPLES)
def test_known_texts_get_a_code_and_a_remedy_and_keep_their_words(tool, text, code, remedy):
    quoted = text.replace('"', '\\"')
    for output in (text, f'time="now" level=warning msg="noise"\ntime="now" level=fatal msg="{quoted}"'):
        found = diagnose("Doing it", output, "copy_failed", tool)
        assert (found["code"], found["message"], found["severity"]) == (code, f"Doing it: {text}", "error")
        assert remedy in found["remedy"]


def test_every_signature_is_exercised():
    texts = [text for _tool, text, _code, _remedy in EXAMPLES]
    of_engines = [program for engine in ENGINES.values() for program in engine.programs]
    of_vendors = [source for vendor in VENDORS.values() for source in vendor.signatures if isinstance(source, str)]
    for signature in {each for tool in (*BY_TOOL, *of_engines, *of_vendors, CONTAINER, "any other") for each in of_tool(tool)}:
        assert signature.code in CODES or (signature.code == SAME_CODE and signature.remedy)
        assert any(re.search(signature.pattern, text, re.IGNORECASE) for text in texts), signature.pattern


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        (CONTAINER, "BrokenPipeError: [Errno 32] Broken pipe"),
        (CONTAINER, "gloo: connect [10.0.0.2]:29650: Connection refused"),
        (CONTAINER, "PermissionError: access denied to /data"),
        (CONTAINER, "OSError: [Errno 95] Operation not supported"),
        (CONTAINER, "make: *** [all] Error 2"),
        (CONTAINER, "HTTP Error 500: unknown error"),
        (CONTAINER, "Error 8021: initialization error"),
        (CONTAINER, "CUDNN_STATUS_SUCCESS, miopenStatusSuccess, synStatus=0"),
        ("nvidia-smi", "Failed to initialize NVML: Unknown Error"),
        ("nerdctl", "content digest sha256:12: not found"),
        ("skopeo", "CUDA error: no kernel image is available"),
        ("openssl", "x509: Unrecognized flag"),
        ("useradd", "something nobody has seen"),
    ],
)
def test_a_text_that_means_nothing_in_this_tool_gets_its_words_and_no_remedy_of_another(tool, text):
    found = diagnose("Doing it", text, "step_failed", tool)
    assert (found["code"], found["message"]) == ("step_failed", f"Doing it: {text}")
    assert "own words" in found["remedy"]


def test_a_command_is_diagnosed_as_the_program_that_it_is(tmp_path):
    codes = []
    for name in ("skopeo", "systemctl"):
        (tmp_path / name).write_text("#!/bin/sh\necho Failed to reload daemon: Access denied; exit 1")
        (tmp_path / name).chmod(0o755)
        with pytest.raises(Failure) as raised:
            process.run([str(tmp_path / name)], 30).require("Doing it", "registry_failed")
        codes.append(raised.value.problem["code"])
    assert codes == ["registry_denied", "step_failed"]


@pytest.mark.parametrize("fault", ["TLS handshake timeout", "INTERNAL_ERROR", "Client.Timeout exceeded", '": Service Unavailable'])
def test_common_passing_faults_count_as_such(fault):
    text = next(text for text in tool_error_examples.TEXTS["skopeo"] if fault in text)
    assert diagnose("Copying", text, "copy_failed", "skopeo")["code"] in transfer.TRANSIENT_CODES


@pytest.mark.skipif(not CASES.is_dir(), reason="the shared cases are not beside this checkout")
def test_the_shared_cases_get_their_answers():
    def answer(text, tool):
        found = diagnose("Doing it", text, "step_failed", tool)
        return found["code"], found["category"]

    def printed(name):
        return answer((CASES / name).read_text(), CONTAINER)

    assert printed("docker-cdi.txt") == ("cdi_missing", "setup")
    assert printed("ecc.txt") == ("device_fault", "hardware")
    assert printed("nccl-shm.txt") == ("shm_full", "setup")
    assert printed("nvml-library.txt") == ("toolkit_missing", "setup")
    (error,) = json.loads((CASES / "harbor-404.json").read_text())["errors"]
    assert answer(f"reading manifest 1 in r/a: unknown: {error['message']}", "skopeo") == ("image_not_found", "image")
    reason = (CASES / "proxy-407.http").read_text().splitlines()[0].split(" ", 2)[2]
    assert answer(f'Get "https://r/v2/": {reason}', "skopeo") == ("proxy_failed", "setup")


def test_chatter_around_a_cause_does_not_change_it():
    chance, chatter = random.Random(13), ["", "== PyTorch ==", "Copying blob 3f4a done", "\x1b[31mwarning\x1b[0m: unused", "x" * 5000]
    for tool, text, code, _remedy in EXAMPLES:
        lines = [*chance.choices(chatter, k=chance.randrange(9)), text, *chance.choices(chatter, k=chance.randrange(9))]
        assert diagnose("Doing it", chance.choice(["\n", "\r\n"]).join(lines), "copy_failed", tool)["code"] == code, text


@pytest.mark.parametrize(
    ("cause", "symptom", "code"),
    [
        ("Error 802: system not yet initialized", "No CUDA GPUs are available", "fabric_not_ready"),
        ("Unable to open /dev/kfd read-write: Permission denied", "Found no NVIDIA driver on your system", "device_permission"),
        ("HW Exception by GPU node-2 reason :ECC", "HIP error: an illegal memory access was encountered", "device_fault"),
        ("Device is NOT usable", "synStatus=26 [Generic failure] Device acquire failed", "device_lost"),
        ("insufficient shared memory", "CUDA error: uncorrectable ECC error encountered", "shm_full"),
        ("CUDA driver version is insufficient", "WARNING: The NVIDIA Driver was not detected.", "driver_too_old"),
    ],
)
def test_a_cause_wins_over_its_symptom_whoever_lists_them(cause, symptom, code):
    for output in (f"{cause}\n{symptom}", f"{symptom}\n{cause}"):
        assert diagnose("Probe", output, "probe_failed", CONTAINER)["code"] == code


@pytest.mark.parametrize(
    ("cause", "symptom", "code"),
    [
        (
            'rocblaslt error: Could not load "TensileLibrary_lazy_gfx908.dat"',
            "CUDA error: HIPBLAS_STATUS_INTERNAL_ERROR",
            "arch_unsupported",
        ),
        ("libcudnn_graph.so.9: undefined symbol: cudnnGetLibConfig", "cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", "torch_broken"),
        ("CUDA error: uncorrectable ECC error encountered", "its process was killed by signal 9 (Killed)", "device_fault"),
    ],
)
def test_a_cause_far_above_wins_over_a_mere_status_in_the_last_words(cause, symptom, code):
    assert diagnose("Probe", f"{cause}\n" + "more\n" * 20 + symptom, "probe_failed", CONTAINER)["code"] == code


@pytest.mark.parametrize(
    "line",
    [
        "image.py:13: UserWarning: Failed to load image Python extension: image.so: undefined symbol: _ZN3c104cuda",
        "n:1:1 [0] NCCL INFO NET/Plugin: Could not find: libnccl-net.so: cannot open shared object file: No such file or directory",
        "libibverbs: Warning: couldn't load driver 'libmlx4.so': libmlx4.so: cannot open shared object file: No such file or directory",
        "ERROR: ld.so: object 'libtcmalloc.so' from LD_PRELOAD cannot be preloaded (cannot open shared object file): ignored.",
        "conv.py:456: UserWarning: Plan failed with a cudnnException: cudnnFinalize Descriptor Failed CUDNN_STATUS_NOT_SUPPORTED",
        "MIOpen(HIP): Warning [SQLiteBase] Unable to read system database file:gfx90a.kdb Performance may degrade",
        "linear.py:9: UserWarning: Attempting to use hipBLASLt on an unsupported architecture! Overriding blas backend to hipblas",
        'TORCHYARD-RESULT {"device": "cuda:0", "error": {"message": "CUDA error: uncorrectable ECC error encountered"}}',
    ],
)
def test_a_line_that_a_container_survives_explains_nothing(line):
    assert diagnose("Probe", f"{line}\nit broke", "probe_failed", CONTAINER) == diagnose("Probe", "it broke", "probe_failed", CONTAINER)


def test_only_the_drivers_own_word_on_a_card_or_on_itself_blames_the_hardware():
    texts = container_error_examples.TEXTS[CONTAINER]
    found = {text: diagnose("Probe", text, "device_crashed", CONTAINER) for text in texts}
    assert {each["code"] for each in found.values() if each["category"] == "hardware"} == {
        "device_fault", "device_lost", "reset_needed", "no_driver", "driver_mismatch", "fabric_not_ready", "device_node_missing",
    }  # fmt: skip
    mismatches = [text for text, each in found.items() if (each["code"], each["category"]) == ("driver_mismatch", "hardware")]
    assert [text.startswith("nvidia-container-cli") for text in mismatches] == [True]  # The hook runs outside the image.


def test_shuffled_pieces_of_harmless_texts_never_blame_the_hardware():
    chance, texts = random.Random(30), container_error_examples.TEXTS[CONTAINER]
    harmless = [text for text in texts if diagnose("", text, "probe_failed", CONTAINER)["category"] != "hardware" and "NVML" not in text]
    for _ in range(200):
        pieces = [text[chance.randrange(len(text)) :] for text in chance.sample(harmless, 4)]
        found = diagnose("Probe", chance.choice(["\n", "\r", "\0"]).join(pieces), "device_crashed", CONTAINER)
        assert (found["code"] in CODES, found["category"] != "hardware") == (True, True), pieces


def test_whatever_explains_a_containers_output_has_the_vendors_and_the_engines_signatures():
    calling = [path for path in (CHECKOUT / "plugins").rglob("*.py") if re.search(r"probing\.(explain|results)\(", path.read_text())]
    assert calling
    for path in calling:
        name = ".".join(path.relative_to(CHECKOUT).with_suffix("").parts)
        script = f"import {name}; from plugins.module_utils._system import diagnosis; print(len(diagnosis.of_tool({CONTAINER!r})))"
        assert process.run([sys.executable, "-B", "-c", script], 60, cwd=CHECKOUT).output == str(len(of_tool(CONTAINER))), name


def test_a_warning_far_above_the_last_words_still_explains_them():
    output = "== CUDA ==\nWARNING: The NVIDIA Driver was not detected.\n" + "more\n" * 20 + "it broke"
    found = diagnose("Probe", output, "probe_failed", CONTAINER)
    assert found["code"] == "device_not_visible"
    assert "Driver was not detected" in found["message"]
    assert found["message"].endswith("it broke")


@pytest.mark.parametrize(
    ("code", "pauses"), [("registry_error", [1, 2, 4]), ("token_expired", [1, 2, 4]), ("rate_limited", []), ("registry_denied", [])]
)
def test_only_passing_faults_are_retried(monkeypatch, code, pauses):
    slept = []
    monkeypatch.setattr(transfer.time, "sleep", slept.append)

    def attempt():
        raise Failure(code, "no")

    with pytest.raises(Failure):
        transfer.with_retries(attempt, 3)
    assert slept == pauses


def test_our_registry_joins_the_sites_no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", ".site")
    assert transfer.proxy_env("head:5001") == {"no_proxy": ".site,head", "NO_PROXY": ".site,head"}


def test_a_signed_url_loses_its_grant():
    assert (
        diagnose("Copying", 'Get "https://cdn/blob?Signature=s3cret&Expires=1": EOF', "copy_failed")["message"]
        == 'Copying: Get "https://cdn/blob": EOF'
    )


def test_ansibles_excerpt_of_a_task_does_not_push_out_the_cause():
    excerpt = "The error appears to be in 'main.yml': line 2, column 3, but may\nbe elsewhere.\n\nThe offending line appears to be:"
    message = f"'x' is undefined\n\n{excerpt}\n\n---\n- name: Pull\n  ^ here\n"
    assert failure_of({"failed": True, "msg": message})["message"] == "'x' is undefined"


@pytest.mark.parametrize(
    "words", ["SyntaxError: future feature annotations is not defined", "TypeError: 'type' object is not subscriptable"]
)
def test_an_old_python_that_could_not_be_replaced_names_the_variable(words):
    found = failure_of({"failed": True, "msg": "MODULE FAILURE", "module_stderr": f"Traceback\n{words}\n"})
    assert (found["code"], "ansible_python_interpreter" in found["remedy"]) == ("python_missing", True)
