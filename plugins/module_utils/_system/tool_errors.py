"""What registries' clients, the kernel and package managers print for a cause that we know. Sources: their code and the lab."""

from __future__ import annotations

from .registry_errors import ANSWERS
from .signatures import Signature

# A proxy that refuses a tunnel has only its status printed, after the URL.
_AFTER_URL = r'https?://\S+"?: '
_ASKING_FOR_A_TOKEN = r"(fetch(ing)? (anonymous|oauth) token|requesting bear(er)? token|[/.]token\b|/v2/auth\b|/jwt/auth\b)"
_NO_CONNECTION = r"(dial tcp|connection (refused|reset|timed out)|no such host|no route to host|i/o timeout)"
_AS_A_WORD = r"(?<![\w/.-])"  # and not in a path: an image has files such as clone.h
_NEW_PROCESS = rf"{_AS_A_WORD}(clone3?:|v?fork:|fork/exec |unable to spawn stage-)"

# fmt: off
DISK = (
    Signature(r"no space left on device|disk quota exceeded", "disk_full"),
)

SYSTEM = (
    Signature(r"\[Errno (1|13)\]|interactive authentication required|failed to \w+ [\w. -]+: access denied", "step_failed",
              "It needs root. Allow become on this host."),
)

REGISTRY_CLIENT = (
    Signature(r"proxyconnect tcp", "proxy_failed"),
    Signature(rf"{_AFTER_URL}Forbidden\b", "proxy_failed",
              "A proxy refused this host or port. Have it allowed, or add the host to pytorch_no_proxy or to the daemon's NO_PROXY."),
    Signature(rf"{_AFTER_URL}(Service Unavailable|Bad Gateway|Gateway Time-?out)", "registry_unreachable",
              "A proxy could not reach the registry. Check that the registry runs, and that the proxy is meant to be used for it."),
    Signature(r"Source image rejected", "bad_setting",
              "This host's /etc/containers/policy.json rejects that source. Add a rule for it there: under docker for a registry, "
              "or under dir for a bundle."),
    Signature(r"server gave HTTP response to HTTPS client", "registry_plain_http"),
    Signature(r"certificate has expired or is not yet valid", "registry_untrusted",
              "Set the clocks of this host and of the registry's right, and run again. Torchyard then renews its own certificates."),
    Signature(r"x509: |tls: failed to verify", "registry_untrusted"),
    Signature(r"digest did not match|unexpected commit (digest|size)|digest mismatch|layer verification failed", "blob_corrupt"),
    Signature(rf"{_ASKING_FOR_A_TOKEN}.*{_NO_CONNECTION}", "registry_unreachable",
              "The registry sends its clients to a token service, which must be in reach too. In Harbor, that is its external URL."),
    *ANSWERS,
    Signature(r'writing blob: Patch "\S+ (write|read|use of closed|EOF)(?!.*during read)', "registry_unreachable",
              "The upload was cut. Check that the registry runs, and that no front end before it limits a request's size or time."),
    Signature(rf"{_NO_CONNECTION}|unexpected EOF|broken pipe|use of closed network connection|https?://\S+ EOF", "registry_unreachable"),
    Signature(r"TLS handshake timeout|Client\.Timeout exceeded|timeout awaiting response headers", "registry_unreachable"),
    Signature(r"http2: (client connection lost|server sent GOAWAY)|stream error: .*(INTERNAL_ERROR|REFUSED_STREAM|CANCEL)",
              "registry_unreachable"),
)

# Most of these read like a full disk, since the kernel has only ENOSPC and EDQUOT for them.
# Sources: crun (linux.c, cgroup-utils.c, ebpf.c, terminal.c) and runc (libcontainer, with its nsenter and keys).
KERNEL_LIMITS = (
    Signature(r"(create|join) (session key|keyring|keyctl).*quota exceeded", "kernel_limit",
              "The kernel's keyrings are used up. Raise kernel.keys.maxkeys and kernel.keys.root_maxkeys with sysctl."),
    Signature(rf"{_AS_A_WORD}inotify.*(no space left|too many open files)", "kernel_limit",
              "Raise fs.inotify.max_user_instances and fs.inotify.max_user_watches with sysctl."),
    Signature(rf"max_\w+_namespaces|({_NEW_PROCESS}|{_AS_A_WORD}unshare|user namespace).*no space left", "kernel_limit",
              "Namespaces are turned off or used up. Raise user.max_user_namespaces and its like with sysctl."),
    Signature(rf"({_AS_A_WORD}mount( MS_\w+| `[^`]*`)?( to `[^`]*`)?|error mounting .*flags[=:].*): no space left", "kernel_limit",
              "A namespace has as many mounts as it may. Look for leaked ones in /proc/mounts, or raise fs.mount-max with sysctl."),
    Signature(r"cpuset/\S*(cgroup\.procs|tasks)\W+no space left", "kernel_limit",
              "The container's cgroup has no CPU or no memory node. Fill cpuset.cpus and cpuset.mems of the cgroups above it."),
    Signature(r"/sys/fs/cgroup/\S*: (no space left|cannot allocate memory|resource temporarily unavailable)", "kernel_limit",
              "The kernel can make no more cgroups. Remove stopped containers, raise cgroup.max.descendants, or reboot the node."),
    Signature(r"/dev/(pts/)?ptmx\W+no space left", "kernel_limit", "The terminals are used up. Raise kernel.pty.max with sysctl."),
    Signature(r"(bpf (create|attach)|BPF_PROG_ATTACH).*(no space left|argument list too long)|seccomp.*err(no|or) 524", "kernel_limit",
              "The kernel would not load the container's BPF filter. Raise net.core.bpf_jit_limit with sysctl, or upgrade the runtime."),
    Signature(r"(setrlimit `|error setting rlimit).*operation not permitted", "kernel_limit",
              "The container asks for more than the engine's hard limit. Raise LimitMEMLOCK or LimitNOFILE in its unit."),
    Signature(rf"can't start new thread|failed to create new OS thread"
              rf"|({_NEW_PROCESS}|(pthread_create|thread creation|fork)\b).*resource temporarily unavailable", "kernel_limit",
              "A limit on tasks was reached. Look at ulimit -u, at TasksMax in systemd, and at --pids-limit."),
    Signature(r"too many open files", "kernel_limit", "Raise LimitNOFILE in the unit of the engine or the scheduler, or fs.file-max."),
    Signature(r"ibv_(reg_mr|create_cq|create_qp)\w* failed.*cannot allocate memory|RLIMIT_MEMLOCK is", "kernel_limit",
              "RDMA must lock memory. Set LimitMEMLOCK=infinity in the unit of the engine or the scheduler, and run pytorch.yml again."),
)

PACKAGE_MANAGER = (
    Signature(r"Unable to locate package|has no installation candidate|Unable to find a match|There are no enabled repositories",
              "package_failed", "Add a repository that has the package, or install it by hand."),
    Signature(r"containerd\.io\S* (conflicts with|obsoletes) runc", "package_failed",
              "On RHEL 8, skopeo needs runc, which containerd.io keeps out. Nothing was removed. "
              "Put another host in the group pytorch_registry_server, or a skopeo of your own on root's PATH."),
    Signature(r"conflicts with|conflicting requests|unmet dependencies", "package_failed",
              "It conflicts with a package that is installed, and nothing was removed. Install the program by hand, or use another host."),
)
# fmt: on

BY_TOOL = {"skopeo": (*DISK, *REGISTRY_CLIENT), "apt-get": (*DISK, *PACKAGE_MANAGER), "dnf": (*DISK, *PACKAGE_MANAGER)}
OF_ANY_OTHER_TOOL = (*DISK, *SYSTEM)
