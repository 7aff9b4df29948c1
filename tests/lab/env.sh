# Sourced by the lab's scripts: where things live, and how to become root.
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export TORCHYARD_CACHE=${TORCHYARD_CACHE:-/var/cache/torchyard}
venv=$TORCHYARD_CACHE/venv-$(sha256sum <"$checkout/tests/requirements.txt" | cut -c1-12)

become_root() {
    if [ "$(id -u)" != 0 ]; then
        exec sudo --preserve-env env "PATH=$PATH:/usr/sbin:/sbin" "$@"
    fi
}
