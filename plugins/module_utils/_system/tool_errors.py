"""What registries' clients, the kernel and package managers print for a cause that we know. Sources: their code and the lab."""

from __future__ import annotations

from .signatures import Signature

# A proxy that refuses a tunnel has only its status printed, after the URL.
_AFTER_URL = r'https?://\S+"?: '
_ASKING_FOR_A_TOKEN = r"(fetch(ing)? (anonymous|oauth) token|requesting bearer token|[/.]token\b|/v2/auth\b|/jwt/auth\b)"
_NO_CONNECTION = r"(dial tcp|connection (refused|reset|timed out)|no such host|no route to host|i/o timeout)"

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
    Signature(r"proxy authentication required|status( code)?( from registry)?:? 407\b", "proxy_failed",
              "The proxy wants a login. Give it in the proxy's URL, as http://user:password@host:port."),
    Signature(rf"{_AFTER_URL}Forbidden\b", "proxy_failed",
              "A proxy refused this host or port. Have it allowed, or add the host to pytorch_no_proxy or to the daemon's NO_PROXY."),
    Signature(rf"{_AFTER_URL}(Service Unavailable|Bad Gateway|Gateway Time-?out)", "registry_unreachable",
              "A proxy could not reach the registry. Check that the registry runs, and that the proxy is meant to be used for it."),
    Signature(r"will exceed the configured upper limit|quota has been exceeded", "disk_full",
              "Have the registry's owner raise the project's quota, or delete images there."),
    Signature(r"Source image rejected", "bad_setting",
              "This host's /etc/containers/policy.json rejects that source. Add a rule for it there: under docker for a registry, "
              "or under dir for a bundle."),
    Signature(r"toomanyrequests|too many requests", "rate_limited"),
    Signature(r"server gave HTTP response to HTTPS client", "registry_plain_http"),
    Signature(r"certificate has expired or is not yet valid", "registry_untrusted",
              "Set the clocks of this host and of the registry's right, and run again. Torchyard then renews its own certificates."),
    Signature(r"x509: |tls: failed to verify", "registry_untrusted"),
    Signature(r"digest did not match|unexpected commit (digest|size)|digest mismatch|layer verification failed", "blob_corrupt"),
    Signature(rf"{_ASKING_FOR_A_TOKEN}.*{_NO_CONNECTION}", "registry_unreachable",
              "The registry sends its clients to a token service, which must be in reach too. In Harbor, that is its external URL."),
    Signature(rf"{_ASKING_FOR_A_TOKEN}.*(status|registry|to \S+):? (404|50[0234])\b", "registry_error",
              "The registry's token service failed. Tell the registry's owner, and run again."),
    Signature(r"(writing|uploading) (blob|layer).*(/uploads/\S+|chunked).*(unauthorized|authentication required)", "token_expired"),
    Signature(r"unauthorized|authentication required|access (to the resource is )?denied|403 \(?Forbidden|no basic auth|invalid username"
              r"|insufficient_scope", "registry_denied"),
    Signature(r"manifest unknown|name unknown|repository name not known|404 \(?Not Found|\S@sha256:\w+: not found"
              r"|(artifact|repository|repo) \S+ (tag (\S+ )?)?not found|manifest for \S+ not found|resolve (reference|image).*: not found",
              "image_not_found"),
    Signature(r"\b50[0234] \(?(Internal|Bad|Service|Gateway)|status( code)?:? 50[0234]\b", "registry_error"),
    Signature(rf"{_NO_CONNECTION}|unexpected EOF|broken pipe|use of closed network connection|https?://\S+ EOF", "registry_unreachable"),
    Signature(r"TLS handshake timeout|Client\.Timeout exceeded|timeout awaiting response headers", "registry_unreachable"),
    Signature(r"http2: (client connection lost|server sent GOAWAY)|stream error: .*(INTERNAL_ERROR|REFUSED_STREAM|CANCEL)",
              "registry_unreachable"),
)

# Several of these read like a full disk.
KERNEL_LIMITS = (
    Signature(r"(create|join) session key", "kernel_limit",
              "The kernel's keyrings are used up. Raise kernel.keys.maxkeys and kernel.keys.root_maxkeys with sysctl."),
    Signature(r"inotify.*(no space left|too many open files)", "kernel_limit",
              "Raise fs.inotify.max_user_instances and fs.inotify.max_user_watches with sysctl."),
    Signature(r"max_\w+_namespaces|(unshare|clone|user namespace).*no space left", "kernel_limit",
              "Namespaces are turned off or used up. Raise user.max_user_namespaces and its like with sysctl."),
    Signature(r"mkdir /sys/fs/cgroup/.*(no space left|cannot allocate memory)", "kernel_limit",
              "The kernel can make no more cgroups. Remove stopped containers, or reboot the node."),
    Signature(r"can't start new thread|(pthread_create|thread creation|fork)\b.*resource temporarily unavailable", "kernel_limit",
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
