"""The root file system of a lab machine: Debian 12 or 13, with systemd, sshd and containerd."""

from .cache import cached, sh

DEBIAN_RELEASE, CURRENT_RELEASE = "bookworm", "trixie"
INSTALLED = [
    "systemd",
    "systemd-sysv",
    "dbus",
    "openssh-server",
    "python3",
    "sudo",
    "containerd",
    "runc",
    "containernetworking-plugins",
    "iptables",
    "iproute2",
    "ca-certificates",
    "openssl",
    "procps",
    "pigz",
    "curl",
    "git",
    "apt-utils",
]
# The lab has no route out, so these wait in an apt repository inside the image for whoever installs them.
AVAILABLE = {
    DEBIAN_RELEASE: [
        *("skopeo", "docker-registry", "podman", "docker.io", "python3-venv", "lmod", "environment-modules"),
        *("slurmd", "slurmctld", "slurm-client", "munge", "gridengine-master", "gridengine-exec", "gridengine-client"),
    ],
    CURRENT_RELEASE: ["skopeo", "docker-registry", "podman", "docker.io", "docker-cli", "dnf", "rpm", "createrepo-c", "firewalld"],
}
REGISTRY_BINARY = "/opt/distribution/usr/bin/docker-registry"

CUSTOMIZE = """#!/bin/sh -e
for name in {available}; do # one at a time, since the two module systems conflict
    apt-get install --download-only --yes --no-install-recommends $name
done
mkdir -p /srv/debs /etc/containers
cd /srv/debs
mv /var/cache/apt/archives/*.deb .
apt-get download pigz
apt-ftparchive packages . >Packages
dpkg-deb --extract docker-registry_*.deb /opt/distribution
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/debs ./' >/etc/apt/sources.list

useradd --create-home --shell /bin/bash researcher
useradd --create-home --shell /bin/bash deploy
echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/deploy
echo 'UseDNS no' >/etc/ssh/sshd_config.d/lab.conf
systemctl mask getty.target console-getty.service systemd-logind.service systemd-sysctl.service \\
    systemd-modules-load.service systemd-binfmt.service apt-daily.timer apt-daily-upgrade.timer fstrim.timer
sed -i '/pam_systemd\\|pam_motd\\|pam_loginuid/d' /etc/pam.d/sshd /etc/pam.d/common-session

# A container may not raise its own limits, which containerd's and Docker's units ask for.
for unit in containerd docker; do
    mkdir -p /etc/systemd/system/$unit.service.d
    printf '[Service]\\nOOMScoreAdjust=0\\nLimitNOFILE=4096\\n' >/etc/systemd/system/$unit.service.d/lab.conf
done
printf '[containers]\\ndefault_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]\\n' >/etc/containers/containers.conf
printf '[engine]\\nruntime = "runc"\\ncgroup_manager = "cgroupfs"\\n' >>/etc/containers/containers.conf

cat >/sbin/lab-init <<'END'
#!/bin/sh
awk '$2 ~ "^/sys/fs/cgroup" {{print $2}}' /proc/mounts | while read -r point; do mount -o remount,bind,rw "$point"; done
mount --make-rshared /
exec /sbin/init
END
chmod +x /sbin/lab-init
"""


def root_archive(release=DEBIAN_RELEASE):
    script = CUSTOMIZE.format(available=" ".join(AVAILABLE[release]))

    def build(folder):
        (folder / "customize").write_text(script)
        sh("mmdebstrap", "--variant=apt", f"--include={','.join(INSTALLED)}",
           f"--customize-hook=upload {folder / 'customize'} /customize",
           '--customize-hook=chroot "$1" sh -ec "apt-get clean; . /customize; rm /customize"',
           release, folder / "root.tar")  # fmt: skip

    return cached("node" if release == DEBIAN_RELEASE else f"node-{release}", (INSTALLED, script), build) / "root.tar"
