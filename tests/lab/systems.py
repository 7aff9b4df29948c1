"""Machines of other kinds than the lab's usual Debian 12: today's engines, and likenesses of RHEL 8 and Ubuntu 20.04.

Each function takes a Site and a name, and returns the machine that it has booted.
"""

import json

from . import daemon, hpc, node_image, tools
from .node_image import CURRENT_RELEASE

# No package of RHEL is to be had, so this is Debian 13 with what matters of RHEL 8. dnf and firewalld keep Debian's Python,
# out of sight as platform-python is.
LIKE_RHEL_8 = r"""
cp /usr/bin/python3.13 /usr/libexec/system-python
grep -rlZs '^#!.*python3' /usr/bin /usr/sbin | xargs -0 sed -i '1s|^#!.*python3[^ ]*|#!/usr/libexec/system-python|'
rm /usr/bin/python3 /usr/bin/python3.13
ln -s {default_python}/bin/python3.6 /usr/bin/python3
ln -s {default_python}/bin/python3.6 /usr/libexec/platform-python

rm -f /etc/os-release /etc/debian_version
printf 'NAME="Rocky Linux"\nID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="8.10"\n' >/etc/os-release
echo 'Rocky Linux release 8.10 (Green Obsidian)' >/etc/redhat-release
sed -i 's|secure_path=.*|secure_path=/sbin:/bin:/usr/sbin:/usr/bin|' /etc/sudoers
mount --bind /var/tmp /var/tmp && mount -o remount,bind,noexec /var/tmp

package() {{ # NAME [PROGRAM [TAGS]]: an RPM that links /usr/bin/NAME to PROGRAM
    printf 'Name: %s\nVersion: 1\nRelease: 1\nSummary: %s\nLicense: none\nAutoReqProv: no\nBuildArch: noarch\n%b\n' $1 $1 "$3" >/tmp/spec
    printf '%%description\n%%install\nmkdir -p %%{{buildroot}}/usr/bin\n' >>/tmp/spec
    [ -z "$2" ] || echo "ln -s $2 %{{buildroot}}/usr/bin/$1" >>/tmp/spec
    printf '%%files\n%s\n' "${{2:+/usr/bin/$1}}" >>/tmp/spec
    rpmbuild --quiet -bb --define '_rpmdir /srv/rpms' --define '_tmppath /tmp' --define '__os_install_post %{{nil}}' /tmp/spec
}}
mv /usr/bin/skopeo /usr/libexec/skopeo
package python3.11 {newer_python}/bin/python3.11
# The relations of these three are those of RHEL 8's and Docker's own packages.
package skopeo /usr/libexec/skopeo 'Requires: runc'
package runc
package containerd.io '' 'Conflicts: runc\nObsoletes: runc'
createrepo_c --quiet /srv/rpms
mkdir -p /etc/yum.repos.d /etc/dnf/vars
echo 8 >/etc/dnf/vars/releasever
printf '[lab]\nname=lab\nbaseurl=file:///srv/rpms\ngpgcheck=0\n' >/etc/yum.repos.d/lab.repo
rm /usr/bin/apt /usr/bin/apt-*
"""
LIKE_UBUNTU_20_04 = r"""
rm /usr/bin/python3 /usr/bin/python3.11 /etc/os-release
ln -s {default_python}/bin/python3.8 /usr/bin/python3
printf 'NAME="Ubuntu"\nID=ubuntu\nID_LIKE=debian\nVERSION_ID="20.04"\n' >/etc/os-release
"""


def current_containerd_shares():
    return [path.parent for path in tools.current_containerd().values()]


def copy_current_containerd(machine, folder):
    """The machine must have been booted with current_containerd_shares()."""
    programs = " ".join(map(str, tools.current_containerd().values()))
    machine.sh(f"systemctl stop containerd; rm -rf /etc/containerd/config.toml /var/lib/containerd/*; install -D -t {folder} {programs}")


def current_nerdctl(site, name, shares=()):
    """Debian 13, with nerdctl and containerd 2.4."""
    machine = site.boot(name, release=CURRENT_RELEASE, nerdctl=tools.CURRENT_NERDCTL, shares=[*current_containerd_shares(), *shares])
    copy_current_containerd(machine, "/usr/bin")
    machine.sh("systemctl start containerd")
    return machine


def current_podman(site, name):
    """Debian 13, with its podman 5."""
    return site.boot(name, release=CURRENT_RELEASE, engine="podman")


def current_docker(site, name):
    """Debian 13, with its Docker 26, and two features that Docker 29 has by default: containerd's store, and CDI."""
    machine = site.boot(name, release=CURRENT_RELEASE, engine="docker")
    settings = json.loads(machine.sh("cat /etc/docker/daemon.json"))
    machine.write("/etc/docker/daemon.json", json.dumps({**settings, "features": {"containerd-snapshotter": True, "cdi": True}}))
    machine.sh("systemctl restart docker")
    return machine


def apptainer(site, name):
    """Debian 12 with Apptainer alone. Nothing is shared, so it builds for itself."""
    machine = site.boot(name, engine=None, shares=[tools.from_conda("apptainer")])
    hpc.enable_apptainer(machine)
    machine.sh("touch /etc/localtime")  # Apptainer mounts it, and the lab's image has no tzdata.
    return machine


def current_registry_host(site, name):
    """Debian 13 without an engine, that has Distribution 3 on its PATH."""
    machine = site.boot(name, release=CURRENT_RELEASE, engine=None, shares=[tools.current_distribution().parent])
    machine.sh(f"cp {tools.current_distribution()} /usr/local/bin/")
    return machine


def rhel_8(site, name):
    """With podman, dnf, a running firewalld and Python 3.6. dnf offers python3.11 and skopeo. Ansible logs in as deploy, with sudo."""
    pythons = {"default_python": tools.python("3.6"), "newer_python": tools.python("3.11")}
    packages = ["dnf", "rpm", "createrepo-c", "firewalld", "skopeo"]
    machine = site.boot(name, release=CURRENT_RELEASE, engine="podman", packages=packages, shares=pythons.values())
    machine.sh(LIKE_RHEL_8.format(**pythons))
    machine.sh("systemctl restart firewalld")
    daemon.wait_for("firewalld", lambda: machine.run("firewall-cmd --state").rc == 0)
    machine.login = "deploy"
    return machine


def ubuntu_20_04(site, name):
    """With nerdctl and Python 3.8."""
    machine = site.boot(name, shares=[tools.python("3.8")])
    machine.sh(LIKE_UBUNTU_20_04.format(default_python=tools.python("3.8")))
    return machine


def build():
    """Build all that these machines need from the outside network, and Kubernetes."""
    tools.kubernetes()
    node_image.root_archive(CURRENT_RELEASE)
    tools.nerdctl(tools.CURRENT_NERDCTL)
    tools.current_containerd()
    for version in ("3.6", "3.8", "3.11"):
        tools.python(version)
