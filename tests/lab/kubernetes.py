"""Kubernetes in the lab: etcd and the API server on one machine, and a real kubelet on each node.

A kubelet has the rights that kubeadm gives it, and no more. There is no scheduler and no pod network, so a pod names its node.
"""

import json
import shlex

from . import cluster, daemon, images, systems, tools
from .node_image import CURRENT_RELEASE

PAUSE = f"{cluster.UPSTREAM}/lab/pause:1"
PKI = "/etc/lab-pki"
# kubelet writes these for the whole machine, so it gets plain files in their place.
SYSCTLS = (
    "kernel/panic", "kernel/panic_on_oops", "vm/overcommit_memory", "vm/panic_on_oom", "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
)  # fmt: skip
MASK_SYSCTLS = f"""
mkdir -p /run/masks
for name in {" ".join(SYSCTLS)}; do
    cat /proc/sys/$name >/run/masks/${{name##*/}}
    mount --bind /run/masks/${{name##*/}} /proc/sys/$name
    test "$(stat --file-system --format=%T /proc/sys/$name)" = tmpfs
done
rm -f /dev/kmsg; mkfifo /dev/kmsg; systemd-run --quiet sh -c 'exec sleep infinity 3<>/dev/kmsg'
"""
CONTROL_PLANE = """
mkdir -p {pki}; cd {pki}
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kubernetes -keyout ca.key -out ca.crt 2>/dev/null
{server_certificate}
systemd-run --quiet --unit=etcd {bin}/etcd --data-dir=/run/etcd --unsafe-no-fsync --log-level=error
systemd-run --quiet --unit=kube-apiserver --property=Restart=always {bin}/kube-apiserver --etcd-servers=http://127.0.0.1:2379 \\
    --advertise-address={address} --tls-cert-file={pki}/server.crt --tls-private-key-file={pki}/server.key --client-ca-file={pki}/ca.crt \\
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --disable-admission-plugins=ServiceAccount \\
    --service-account-issuer=lab --service-account-key-file={pki}/ca.key --service-account-signing-key-file={pki}/ca.key \\
    --service-cluster-ip-range=10.96.0.0/24
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupsPerQOS": False, "enforceNodeAllocatable": [],
    "oomScoreAdj": 0, "failSwapOn": False, "cgroupDriver": "cgroupfs", "makeIPTablesUtilChains": False,
    "imageGCHighThresholdPercent": 100, "evictionHard": {"nodefs.available": "1%"},
}  # fmt: skip
CONTAINERD = """
version = 3
{places}
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "{pause}"
"""
# Where RKE2 keeps things. Source: its documentation, and the source of k3s.
RKE2_BIN, RKE2_AGENT, RKE2_SOCKET = "/var/lib/rancher/rke2/bin", "/var/lib/rancher/rke2/agent", "/run/k3s/containerd/containerd.sock"
RKE2_UNIT = f"""
[Service]
Environment=PATH={RKE2_BIN}:/usr/sbin:/usr/bin
ExecStart={RKE2_BIN}/containerd --config /etc/containerd/config.toml
Delegate=yes
KillMode=process
[Install]
WantedBy=multi-user.target
"""


def _certificate(name, subject, extension="extendedKeyUsage=clientAuth"):
    """Return the command that makes NAME.crt and NAME.key."""
    signing = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    return (
        f"openssl req -newkey rsa:2048 -nodes {signing} -subj {subject} -addext {extension} -keyout {name}.key -out {name}.crt 2>/dev/null"
    )


def listed(machine, command):
    """Return what ctr prints for kubelet's namespace, without its warnings."""
    return machine.sh(f"ctr --namespace=k8s.io {command} 2>/dev/null")


class Kubernetes:
    """A cluster whose control plane is on a machine of its own."""

    def __init__(self, site):
        self.site, self.programs = site, tools.kubernetes() / "bin"
        self.control = site.boot("control", engine=None, shares=[tools.kubernetes()])
        address = self.control.address
        server = _certificate("server", "/CN=kube-apiserver", f"subjectAltName=IP:{address}")
        self.control.sh(CONTROL_PLANE.format(pki=PKI, bin=self.programs, address=address, server_certificate=server))
        self.control.write("/root/.kube/config", self._kubeconfig("admin", "/O=system:masters/CN=admin"))
        cluster.publish("lab/pause:1", [images.base_layer()], cmd=["sleep", "999999"])
        daemon.wait_for("the API server", lambda: self.control.run(f"{self.programs}/kubectl get namespace default").rc == 0)

    def _kubeconfig(self, name, subject):
        """Return one as kubectl itself writes it."""
        config = f"{self.programs}/kubectl config --kubeconfig={name}.conf"
        return self.control.sh(f"""cd {PKI}; {_certificate(name, subject)}
            {{ {config} set-cluster lab --server=https://{self.control.address}:6443 --certificate-authority=ca.crt --embed-certs
            {config} set-credentials {name} --client-certificate={name}.crt --client-key={name}.key --embed-certs
            {config} set-context lab --cluster=lab --user={name}; {config} use-context lab; }} >/dev/null
            cat {name}.conf""")

    def kubectl(self, arguments):
        return self.control.sh(f"{self.programs}/kubectl {arguments}")

    def node(self, machine):
        return json.loads(self.kubectl(f"get node {self.name_of(machine)} --output=json"))

    @staticmethod
    def name_of(machine):
        """It differs from the host's name, as at many sites."""
        return f"{machine.name}.k8s"

    def _start_kubelet(self, machine, kubeconfig, socket):
        name = self.name_of(machine)
        machine.write(kubeconfig, self._kubeconfig(name, f"/O=system:nodes/CN=system:node:{name}"), mode="600")
        machine.write("/var/lib/kubelet/config.yaml", json.dumps({**KUBELET, "containerRuntimeEndpoint": f"unix://{socket}"}))
        daemon.wait_for("containerd", lambda: machine.run(f"test -S {socket}").rc == 0)
        machine.sh(f"nerdctl --address={socket} --namespace=k8s.io --insecure-registry pull --quiet {PAUSE}")
        machine.sh(MASK_SYSCTLS)
        flags = f"--config=/var/lib/kubelet/config.yaml --kubeconfig={kubeconfig} --hostname-override={name} --node-ip={machine.address}"
        machine.sh(f"systemd-run --quiet --unit=kubelet {self.programs}/kubelet {flags}")
        daemon.wait_for(f"{name} to register", lambda: f"node/{name}\n" in self.kubectl("get nodes --output=name"))
        return machine

    def add_node(self, name):
        """Boot a node as kubeadm leaves one, with nerdctl beside it and no nerdctl.toml."""
        machine = systems.current_nerdctl(self.site, name, shares=[tools.kubernetes()])
        machine.write("/etc/containerd/config.toml", CONTAINERD.format(places="", pause=PAUSE))
        machine.sh("systemctl restart containerd")
        return self._start_kubelet(machine, "/etc/kubernetes/kubelet.conf", "/run/containerd/containerd.sock")

    def add_rke2_node(self, name):
        """Boot a node with RKE2's folders, socket and unit. RKE2 itself is not to be had."""
        shares = [*systems.current_containerd_shares(), tools.kubernetes()]
        machine = self.site.boot(name, release=CURRENT_RELEASE, nerdctl=tools.CURRENT_NERDCTL, shares=shares)
        systems.copy_current_containerd(machine, RKE2_BIN)
        places = f'root = "{RKE2_AGENT}/containerd"\nstate = "/run/k3s/containerd"\n[grpc]\naddress = "{RKE2_SOCKET}"'
        machine.write("/etc/containerd/config.toml", CONTAINERD.format(places=places, pause=PAUSE))
        machine.write("/etc/systemd/system/rke2-agent.service", RKE2_UNIT)
        machine.sh(f"""systemctl disable --quiet containerd; rm -rf /usr/bin/containerd* /usr/bin/ctr /run/containerd
            mkdir -p {RKE2_AGENT}/containerd; mount --bind /var/lib/containerd {RKE2_AGENT}/containerd
            systemctl enable --quiet --now rke2-agent""")
        return self._start_kubelet(machine, f"{RKE2_AGENT}/kubelet.kubeconfig", RKE2_SOCKET)

    @staticmethod
    def wait_until_pods_are_gone(machine):
        """kubelet removes a deleted pod's containers within a minute or so."""
        daemon.wait_for("the pods' containers to go", lambda: listed(machine, "containers list --quiet") == "", 300)

    def run_pod(self, machine, image, command, **container):
        """Run a pod to its end, remove it, and return what it printed. Raises if it cannot start, or fails."""
        spec = {"nodeName": self.name_of(machine), "hostNetwork": True, "restartPolicy": "Never"}
        spec["containers"] = [{"name": "main", "image": image, "command": command, **container}]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": spec}
        self.control.sh(f"printf %s {shlex.quote(json.dumps(pod))} | {self.programs}/kubectl create --filename=-")

        def status():
            return self.kubectl("get pod job --output=jsonpath={.status.phase},{.status.containerStatuses[0].state}")

        try:
            daemon.wait_for("the pod", lambda: any(word in status() for word in ("Succeeded", "Failed", "Err", "BackOff")), 180)
            ended, printed = status(), machine.run("cat /var/log/pods/default_job_*/main/*.log").text
        finally:
            self.kubectl("delete pod job")
        if not ended.startswith("Succeeded"):
            raise RuntimeError(f"The pod did not succeed: {ended}\n{printed}")
        return printed
