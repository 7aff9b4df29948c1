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
from plugins.module_utils._system.signatures import CONTAINER
from plugins.module_utils._system.tool_errors import BY_TOOL
from plugins.module_utils._vendors.known import VENDORS
from plugins.plugin_utils._fleet.outcomes import failure_of

CASES = Path(__file__).resolve().parents[3] / "shared/cases/errors"
TOKEN_URL = "https://harbor.example/service/token"
# text -> its code, and a part of its remedy
OF_A_REGISTRY_CLIENT = {
    "http: server gave HTTP response to HTTPS client": ("registry_plain_http", "http://"),
    "x509: certificate signed by unknown authority": ("registry_untrusted", "ca_file"),
    "x509: certificate has expired or is not yet valid": ("registry_untrusted", "clocks"),
    'Head "https://r/v2/": dial tcp 10.0.0.1:443: connect: connection timed out': ("registry_unreachable", "registry runs"),
    'server "r" does not seem to support HTTPS: proxyconnect tcp: dial tcp 10.0.0.1:3128: connection refused': ("proxy_failed", "proxy"),
    'Get "https://r/v2/": Proxy Authentication Required': ("proxy_failed", "wants a login"),
    "invalid status code from registry 407 (Proxy Authentication Required)": ("proxy_failed", "wants a login"),
    'failed to do request: Head "https://r:5001/v2/a/manifests/1": Forbidden': ("proxy_failed", "NO_PROXY"),
    'Get "https://r/v2/": Service Unavailable': ("registry_unreachable", "A proxy could not reach"),
    "Source image rejected: Running image docker://r:5001/a:1 is rejected by policy.": ("bad_setting", "policy.json"),
    "429 Too Many Requests - Server message: toomanyrequests: You have reached your pull rate limit": ("rate_limited", "quota"),
    "denied: adding 9 GiB of storage resource will exceed the configured upper limit of 5 GiB": ("disk_full", "project's quota"),
    f'Get "{TOKEN_URL}": dial tcp: lookup harbor.example: no such host': ("registry_unreachable", "token service"),
    "Requesting bearer token: invalid status code from registry 404 (Not Found)": ("registry_error", "token service"),
    f"failed to fetch oauth token: unexpected status from GET request to {TOKEN_URL}: 502 Bad Gateway": ("registry_error", "token service"),
    f"failed to fetch oauth token: unexpected status from GET request to {TOKEN_URL}: 401 Unauthorized": ("registry_denied", "password"),
    "writing blob: uploading layer chunked: unauthorized: authentication required": ("token_expired", "Run again"),
    "reading manifest 1 in r/a: unauthorized: authentication required": ("registry_denied", "password"),
    "reading manifest 1 in r/a: manifest unknown": ("image_not_found", "name and tag"),
    "reading manifest 1 in r/a: unknown: repository hpc/a not found": ("image_not_found", "name and tag"),
    "reading manifest 1 in r/a: unknown: artifact hpc/a@sha256:12 not found": ("image_not_found", "name and tag"),
    "reading manifest 1 in r/a: unknown: resource not found: repo hub/a, tag 1 not found": ("image_not_found", "name and tag"),
    "r/a@sha256:12: not found": ("image_not_found", "name and tag"),
    'writing blob: Patch "https://r/v2/a/blobs/uploads/9": use of closed network connection': ("registry_unreachable", "registry runs"),
    'Get "https://r/v2/": net/http: TLS handshake timeout': ("registry_unreachable", "registry runs"),
    "reading blob: stream error: stream ID 7; INTERNAL_ERROR; received from peer": ("registry_unreachable", "registry runs"),
    "net/http: request canceled (Client.Timeout exceeded while awaiting headers)": ("registry_unreachable", "registry runs"),
    "received unexpected HTTP status: 503 Service Unavailable": ("registry_error", "registry's log"),
    "failed to extract layer: mkdir /x: no space left on device": ("disk_full", "prune.yml"),
    "Digest did not match, expected sha256:1, got sha256:2": ("blob_corrupt", "Run again"),
}
OF_A_CONTAINER = {
    "[FATAL ERROR]: HSA_NO_SCRATCH_RECLAIM=1 must be set to avoid performance degradation": ("settings_break_image", "firmware"),
    "MNNVL (cliqueSize 8) is available but not working. Check the IMEX channel configuration": ("fabric_not_ready", "nvidia-imex"),
    'exec: "nvidia-container-cli": executable file not found in $PATH': ("toolkit_missing", "Install"),
    'could not select device driver "" with capabilities: [[gpu]]': ("toolkit_missing", "systemctl restart docker"),
    'could not select device driver "cdi" with capabilities: []': ("cdi_missing", "nvidia-ctk"),
    "unresolvable CDI devices nvidia.com/gpu=all": ("cdi_missing", "nvidia-ctk"),
    "failed to discover GPU vendor from CDI: no known GPU vendor found": ("cdi_missing", "nvidia-ctk"),
    'failed to stat CDI host device "/dev/nvidia-modeset"': ("cdi_stale", "again"),
    "crun: cannot stat `/usr/lib64/libEGL_nvidia.so.550.54.15`: No such file or directory": ("cdi_stale", "again"),
    "load library failed: libnvidia-ml.so.1: cannot open shared object file: no such file or directory": ("toolkit_missing", "ldconfig"),
    "nvidia-container-cli: initialization error: nvml error: driver not loaded": ("no_driver", "modprobe"),
    "unable to find group 993": ("engine_too_old", "Upgrade"),
    "Unable to open /dev/kfd read-write: Permission denied": ("device_permission", "group"),
    "Unable to open /dev/kfd read-write: No such file or directory": ("device_not_passed", "runtime"),
    "RuntimeError: HIP error: invalid device function": ("arch_unsupported", "pytorch_images"),
    "HIP error: device kernel image is invalid": ("arch_unsupported", "pytorch_images"),
    "CUDA error: no kernel image is available for execution on the device": ("arch_unsupported", "pytorch_images"),
    "Failed to initialize NVML: Driver/library version mismatch": ("driver_mismatch", "Reboot"),
    "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.4": ("driver_too_old", "Upgrade"),
    "CUDA driver version is insufficient for CUDA runtime version": ("driver_too_old", "Upgrade"),
    "Error 802: system not yet initialized": ("fabric_not_ready", "fabricmanager"),
    "GPU has fallen off the bus": ("device_lost", "dmesg"),
    "MIG mode is enabled, but no MIG devices were found": ("mig_no_instances", "Create"),
    "stat /dev/nvidia-uvm: no such file or directory": ("device_node_missing", "nvidia-modprobe"),
    "CUDA_ERROR_NO_DEVICE": ("device_not_visible", "driver"),
    "synStatus=26 [Generic failure] Device acquire failed": ("device_acquire_failed", "hl-smi"),
    "synStatus=20 [Device already acquired]": ("device_acquire_failed", "hl-smi"),
    'exec: "python3": executable file not found in $PATH': ("torch_broken", "pytorch_images"),
    'cannot access containerd socket "/run/x.sock": no such file or directory': ("engine_stopped", "Start"),
    "permission denied while trying to connect to the Docker daemon socket": ("engine_failed", "become"),
    "unable to join session keyring: unable to create session key: disk quota exceeded": ("kernel_limit", "kernel.keys.maxkeys"),
    "failed to create inotify fd: too many open files": ("kernel_limit", "fs.inotify"),
    "Failed to create user namespace: maximum number exceeded, check /proc/sys/user/max_user_namespaces": ("kernel_limit", "user.max"),
    "mkdir /sys/fs/cgroup/memory/default/1: no space left on device": ("kernel_limit", "cgroups"),
    "libgomp: Thread creation failed: Resource temporarily unavailable": ("kernel_limit", "TasksMax"),
    "OSError: [Errno 24] Too many open files": ("kernel_limit", "LimitNOFILE"),
    "NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory": ("kernel_limit", "LimitMEMLOCK"),
    "NCCL WARN failed to extend /dev/shm/nccl-x to 9637892 bytes: No space left on device": ("shm_full", "pytorch_shm_size"),
    "Unexpected bus error encountered in worker. This might be caused by insufficient shared memory": ("shm_full", "pytorch_shm_size"),
    "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution": ("device_fault", "out of service"),
    "torch.AcceleratorError: CUDA error: uncorrectable ECC error encountered": ("device_fault", "out of service"),
    "HW Exception by GPU node-2 (Agent handle: 0x5) reason :GPU Hang": ("device_fault", "out of service"),
    "CUDA error: an illegal memory access was encountered": ("device_crashed", "dmesg"),
    "Memory access fault by GPU node-2 (Agent handle: 0x5) on address 0x7f": ("device_crashed", "dmesg"),
    "Error 804: forward compatibility was attempted on non supported HW": ("driver_too_old", "Upgrade"),
    "habanalabs hl0: Failed to reset! Device is NOT usable": ("device_lost", "dmesg"),
    "RuntimeError: No HIP GPUs are available": ("device_not_visible", "driver"),
    "dial unix /run/containerd/containerd.sock: connect: permission denied": ("engine_failed", "become"),
    "Cannot connect to the Docker daemon at unix:///var/run/docker.sock": ("engine_stopped", "Start"),
    "write /var/lib/containerd/x: no space left on device": ("disk_full", "prune.yml"),
}
TEXTS = {
    "skopeo": OF_A_REGISTRY_CLIENT,
    "nerdctl": OF_A_REGISTRY_CLIENT,
    CONTAINER: OF_A_CONTAINER,
    "systemctl": {"Failed to restart x.service: Access denied": ("step_failed", "become")},
    "dnf": {
        "Error: Unable to find a match: skopeo": ("package_failed", "Add a repository"),
        "package containerd.io-1.6.32 conflicts with runc provided by runc-1:1.1.12": ("package_failed", "pytorch_registry_server"),
        "The following packages have unmet dependencies:": ("package_failed", "nothing was removed"),
    },
}


@pytest.mark.parametrize(("tool", "text"), [(tool, text) for tool in TEXTS for text in TEXTS[tool]])
def test_known_texts_get_a_code_and_a_remedy_and_keep_their_words(tool, text):
    code, remedy = TEXTS[tool][text]
    quoted = text.replace('"', '\\"')
    for output in (text, f'time="now" level=warning msg="noise"\ntime="now" level=fatal msg="{quoted}"'):
        found = diagnose("Doing it", output, "copy_failed", tool)
        assert (found["code"], found["message"], found["severity"]) == (code, f"Doing it: {text}", "error")
        assert remedy in found["remedy"]


def test_every_signature_is_exercised():
    texts = [text for answers in TEXTS.values() for text in answers]
    of_engines = [program for engine in ENGINES.values() for program in engine.programs]
    of_vendors = [source for vendor in VENDORS.values() for source in vendor.signatures if isinstance(source, str)]
    for signature in {each for tool in (*BY_TOOL, *of_engines, *of_vendors, CONTAINER, "any other") for each in of_tool(tool)}:
        assert signature.code in CODES
        assert any(re.search(signature.pattern, text, re.IGNORECASE) for text in texts), signature.pattern


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        (CONTAINER, "BrokenPipeError: [Errno 32] Broken pipe"),
        (CONTAINER, "gloo: connect [10.0.0.2]:29650: Connection refused"),
        (CONTAINER, "PermissionError: access denied to /data"),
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
    (text,) = [text for text in OF_A_REGISTRY_CLIENT if fault in text]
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
    for tool, answers in TEXTS.items():
        for text, (code, _remedy) in answers.items():
            lines = [*chance.choices(chatter, k=chance.randrange(9)), text, *chance.choices(chatter, k=chance.randrange(9))]
            assert diagnose("Doing it", chance.choice(["\n", "\r\n"]).join(lines), "copy_failed", tool)["code"] == code, text


@pytest.mark.parametrize(
    ("cause", "symptom", "code"),
    [
        ("Error 802: system not yet initialized", "No CUDA GPUs are available", "fabric_not_ready"),
        ("Unable to open /dev/kfd read-write: Permission denied", "Found no NVIDIA driver on your system", "device_permission"),
        ("HW Exception by GPU node-2", "HIP error: an illegal memory access was encountered", "device_fault"),
        ("Device is NOT usable", "synStatus=26 [Generic failure] Device acquire failed", "device_lost"),
        ("insufficient shared memory", "CUDA error: uncorrectable ECC error encountered", "shm_full"),
        ("CUDA driver version is insufficient", "WARNING: The NVIDIA Driver was not detected.", "driver_too_old"),
    ],
)
def test_a_cause_wins_over_its_symptom_whoever_lists_them(cause, symptom, code):
    for output in (f"{cause}\n{symptom}", f"{symptom}\n{cause}"):
        assert diagnose("Probe", output, "probe_failed", CONTAINER)["code"] == code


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
