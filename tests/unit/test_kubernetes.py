"""Cordons and labels, against an API server in memory. tests/cluster has the real one."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._monitoring import acting, labelling
from plugins.module_utils._monitoring.settings import CheckSettings
from plugins.module_utils._node import node_label
from plugins.module_utils._node import state as node_state
from plugins.module_utils._problems import Failure
from plugins.module_utils._system import kube_api, kubelet
from plugins.module_utils._system.host import Host
from plugins.plugin_utils._planning import consequences
from unit import builders
from unit.builders import codes, deployment, facts, finding, settings, version_on

KEY = "example.org/pytorch"
RESET = finding("reset_needed", "health", address="0000:2a:00.0")
BURNT = finding("wrong_result", "smoke", "burn-in", device="cuda:0")


def check(*found, tests=("health",), status="pass", **more):
    device = {"device": "cuda:0", "pci_address": None, "uuid": None, "status": status}
    return builders.check(tests, *found, devices=[device], **more)


def drain(one_check, counted=(0, 20), dry_run=False):
    return acting.act(one_check, CheckSettings(drain=True), dry_run, counted and dict(zip(("drained", "total"), counted)))


class Server:
    """Keeps one Node, and who last set its cordon."""

    def __init__(self):
        self.labels, self.annotations, self.cordoned_by, self.is_down = {}, {}, None, False

    def node(self):
        if self.is_down:
            raise kube_api.ApiError("no answer")
        owner = [{"manager": self.cordoned_by, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}] if self.cordoned_by else []
        metadata = {"labels": self.labels, "annotations": self.annotations, "managedFields": owner}
        return {"metadata": metadata, "spec": {"unschedulable": True} if self.cordoned_by else {}}

    def all_nodes(self):
        return None

    def change_node(self, patch):
        for kind, changes in patch["metadata"].items():
            setattr(self, kind, {key: value for key, value in {**getattr(self, kind), **changes}.items() if value})
        if "spec" in patch:
            self.cordoned_by = kube_api.MANAGER if patch["spec"]["unschedulable"] else None


@pytest.fixture
def server(world, tree, monkeypatch):
    made = Server()
    monkeypatch.setattr(kubelet, "KUBECONFIGS", (str(tree.write("kubelet.conf")),))
    for module in (kube_api, node_label):
        monkeypatch.setattr(module, "Api", lambda _host, _kubeconfig: made)
    return made


def test_a_sick_node_is_cordoned_until_the_tests_that_found_it_pass(server):
    assert (drain(check(BURNT), dry_run=True)["action"], server.cordoned_by) == ("drained", None)
    acted = drain(check(BURNT))
    assert (acted["schedulers"], acted["problems"], server.cordoned_by) == (["Kubernetes"], [], "torchyard")
    assert drain(check(tests=["health", "smoke"]))["action"] is None
    assert drain(check(tests=["health", "smoke", "burn-in"]))["action"] == "resumed"
    assert (server.cordoned_by, server.annotations) == (None, {})


@pytest.mark.parametrize("takeover", [{"cordoned_by": "kubectl"}, {"annotations": {}}])
def test_a_cordon_that_an_admin_has_taken_over_stays(server, takeover):
    drain(check(RESET))
    vars(server).update(takeover)
    acted = drain(check())
    assert (acted["action"], acted["drain_reason"], acted["problems"], bool(server.cordoned_by)) == (None, None, [], True)


@pytest.mark.parametrize("counted", [None, (2, 20)])
def test_a_node_that_cannot_count_or_is_one_too_many_is_not_cordoned(server, counted):
    assert (codes(drain(check(RESET), counted)["problems"]), server.cordoned_by) == (["drain_limited"], None)


def test_an_api_server_that_is_down_is_a_warning(server):
    server.is_down = True
    (warning,) = drain(check(RESET))["problems"]
    assert (warning["code"], warning["severity"], warning["message"]) == ("drain_failed", "warning", "Kubernetes: no answer")


def test_the_controller_counts_earlier_drains_and_those_of_this_run():
    def node(name, *found):
        host = version_on(name, settings(drain=True), {}).host
        host.findings, host.to_act_on = list(found), check(*found)
        return host

    nodes = [node("a", RESET), node("b"), node("c", RESET), node("d", RESET)]
    consequences.count_drains(nodes, {"a", "absent"}, 40)
    assert [each.drains_before_it and each.drains_before_it["drained"] for each in nodes] == [1, None, 2, 3]


@pytest.fixture
def activate(tree):
    def switch(digest, namespace="k8s.io"):
        active = deployment(facts(tree))
        active["image"]["digest"], active["engine"]["namespace"] = digest, namespace
        node_state.save({**node_state.empty(), "active": active}, check=False)

    return switch


def test_the_label_follows_what_is_known_of_the_active_image(server, activate):
    def after(one_check, key=KEY):
        assert acting.act(one_check, CheckSettings(node_label=key))["problems"] == []
        return server.labels

    passed, labelled = check(tests=["health", "smoke"], digest="old"), {KEY: "cpu"}
    activate("old")
    assert after(check()) == {}
    assert (labelling.apply(Host(), passed, [], KEY, dry_run=True), server.labels) == ((True, []), {})
    assert after(passed) == labelled
    assert after(check(status="fail", digest="new")) == labelled  # an upgrade that failed
    assert (after(check(RESET)), after(check())) == ({}, labelled)
    assert (after(check(BURNT)), after(passed)) == ({}, {})
    assert after(check(tests=["smoke", "burn-in"], digest="old")) == labelled
    assert after(check(), key="other") == {"other": "cpu"}
    assert (after(check(status="fail", digest="old")), after(passed)) == ({}, labelled)
    activate("new")
    assert after(check()) == {}


def test_a_node_whose_pods_cannot_see_the_image_gets_no_label(server, activate):
    activate("old", namespace="default")
    _changed, (warning,) = labelling.apply(Host(), check(tests=["smoke"], digest="old"), [], KEY, False)
    assert (server.labels, "pytorch_containerd_namespace=k8s.io" in warning["remedy"]) == ({}, True)


def test_only_a_label_that_we_have_recorded_is_removed(server, activate):
    server.labels = {"theirs": "1"}
    assert node_label.remove(check=False) == ([], [])
    activate("old")
    labelling.apply(Host(), check(tests=["smoke"], digest="old"), [], KEY, False)
    server.is_down = True
    assert codes(node_label.remove(check=False)[1]) == ["label_failed"]
    server.is_down = False
    assert (node_label.remove(check=False), server.labels) == (([f"the label {KEY}"], []), {"theirs": "1"})


@pytest.mark.parametrize("key", ["has space", "a/b/c", "-dash", "x" * 64, "key=value"])
def test_a_key_that_kubernetes_would_refuse_is_a_bad_setting(key):
    with pytest.raises(Failure, match="a label's key"):
        settings(node_label=key)


WORD = st.from_regex(r"[A-Za-z/][A-Za-z0-9/+=._-]{0,200}", fullmatch=True)


@given(WORD, WORD, WORD, st.sampled_from([yaml.safe_dump, json.dumps, lambda config: json.dumps(config, indent=2).replace("\n", "\r\n")]))
def test_a_kubeconfig_is_read_in_any_of_its_forms(ca, certificate, key, write):
    cluster = {"server": "https://[fd00::1]:6443", "certificate-authority-data": ca}
    user = {"client-certificate": certificate, "client-key": key}
    text = write({"clusters": [{"name": "default", "cluster": cluster}], "users": [{"name": "system:node:n1", "user": user}]})
    assert kube_api.parse_kubeconfig(f"# server: https://old:6443\n{text}") == {**cluster, **user}


def test_a_credential_plugin_is_named_as_the_cause(tree):
    tree.write("config", "clusters:\n- cluster:\n    server: https://127.0.0.1:1\nusers:\n- user:\n    exec: {command: aws}\n")
    with pytest.raises(kube_api.ApiError, match="credential plugin"):
        kube_api.Api(Host(str(tree.root)), "/config")


@pytest.mark.parametrize("flag", ["--kubeconfig=/srv/own.conf", "--kubeconfig\0/srv/own.conf"])
def test_the_running_kubelet_says_where_its_credentials_are(tree, flag):
    host = Host(str(tree.root))
    assert kubelet.kubeconfig(host) is None
    for path in ("/srv/own.conf", "/etc/kubernetes/kubelet.conf"):
        tree.write(path)
    assert kubelet.kubeconfig(host) == "/etc/kubernetes/kubelet.conf"
    tree.write("/proc/9/comm", "kubelet\n")
    tree.write("/proc/9/cmdline", f"kubelet\0--bootstrap-kubeconfig=/none\0{flag}\0")
    assert kubelet.kubeconfig(host) == "/srv/own.conf"
