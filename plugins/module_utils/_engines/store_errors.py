"""What the engines print when the file system of their store cannot hold layers, as NFS, Lustre or another overlay cannot.

Each pattern needs the errno, since the same steps also fail on a disk that is full or broken.
Sources: containerd (pkg/archive, core/mount, plugins/snapshots/overlay), moby (go-archive, daemon/graphdriver), and
containers/storage (pkg/archive, pkg/idtools, drivers/overlay).
"""

from __future__ import annotations

from .._system.signatures import Signature

_UNPACKING = (
    r"(failed to (extract|register) layer|prepare extraction snapshot|processing tar file|ApplyLayer|adding layer with blob"
    r"|convert whiteout file|kernel-style whiteout|failed to (Lchown|setxattr))"
)
_MOUNTING = (
    r"(creating overlay mount to|fstype: overlay|failed to mount (overlay|rootfs component|\S+/containerd-mount)"
    r"|overlayfs/snapshots/.* err:)"
)

# fmt: off
STORE = (
    # An owner that a user namespace lacks is refused on any file system.
    Signature(rf"{_UNPACKING}.*/etc/subuid", "engine_failed",
              "The engine runs in a user namespace that lacks an owner of the image's files. Widen /etc/subuid and /etc/subgid."),
    Signature(r"(not support|without) d_type", "store_unsupported",
              "Move the store to ext4, or to an XFS that was made with ftype=1."),
    Signature(r"'overlay2?' is not supported over|backing file system is unsupported|prerequisites for driver not satisfied"
              r"|network file system with user namespaces|tried to delete an item in the merged directory", "store_unsupported"),
    # Whiteouts are device files and extended attributes. Under root_squash, root may not give a file away.
    Signature(rf"^(?!.*failed to mount ).*{_UNPACKING}.*(operation not (supported|permitted)|function not implemented"
              r"|stale (NFS )?file handle|(chown|setxattr|mknod|whiteout file) .*(invalid argument|permission denied))",
              "store_unsupported"),
    Signature(rf"{_MOUNTING}.*invalid argument|snapshotter not loaded: overlayfs", "store_unsupported",
              "Move the store to a local file system, such as ext4 or XFS. If it is on one, dmesg or the engine's journal says "
              "why overlayfs refused it."),
)
# fmt: on
