"""An example for each signature of _system/tool_errors.py and of the engines. test_diagnosis.py tries them all."""

from plugins.module_utils._system.signatures import CONTAINER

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
    'cannot access containerd socket "/run/x.sock": no such file or directory': ("engine_stopped", "Start"),
    "permission denied while trying to connect to the Docker daemon socket": ("engine_failed", "become"),
    "unable to join session keyring: unable to create session key: disk quota exceeded": ("kernel_limit", "kernel.keys.maxkeys"),
    "failed to create inotify fd: too many open files": ("kernel_limit", "fs.inotify"),
    "Failed to create user namespace: maximum number exceeded, check /proc/sys/user/max_user_namespaces": ("kernel_limit", "user.max"),
    "mkdir /sys/fs/cgroup/memory/default/1: no space left on device": ("kernel_limit", "cgroups"),
    "libgomp: Thread creation failed: Resource temporarily unavailable": ("kernel_limit", "TasksMax"),
    "OSError: [Errno 24] Too many open files": ("kernel_limit", "LimitNOFILE"),
    "NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory": ("kernel_limit", "LimitMEMLOCK"),
    "dial unix /run/containerd/containerd.sock: connect: permission denied": ("engine_failed", "become"),
    "Cannot connect to the Docker daemon at unix:///var/run/docker.sock": ("engine_stopped", "Start"),
    "write /var/lib/containerd/x: no space left on device": ("disk_full", "prune.yml"),
}
# tool -> its texts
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
