"""image_pull with again, over an engine in memory that shares unpacked layers as the real ones do."""

import itertools
import json

import pytest

from plugins.module_utils._engines.base import StoredImage, chain_ids
from plugins.module_utils._engines.nerdctl import Nerdctl
from plugins.module_utils._node import state as node_state
from plugins.module_utils._problems import Failure
from unit.builders import codes, digest
from unit.modules import APP, failure

LAYERS = {"active": ["base", "torch", "2"], "previous": ["base", "torch", "1"], "cousin": ["base", "jax"], "stranger": ["alpine"]}
CHAINS = {digest(image): chain_ids(layers) for image, layers in LAYERS.items()}
ACTIVE, PREVIOUS, COUSIN, STRANGER = (f"{APP}@{digest(image)}" for image in LAYERS)
(TORCH,) = chain_ids(["base", "torch"]) - chain_ids(["base"])


class Store:
    def __init__(self):
        self.names, self.containers, self.damaged, self.served = {}, {}, set(), set(CHAINS)
        self.removed, self.steps_left = [], None

    def step(self):
        if self.steps_left == 0:
            raise KeyboardInterrupt
        if self.steps_left:
            self.steps_left -= 1

    def image_id(self, name):
        return self.names.get(name)

    def pull(self, reference, *_how):
        self.step()
        if reference.partition("@")[2] not in self.served:
            raise Failure("image_not_found", f"{reference}: not found")
        self.names[reference] = reference.partition("@")[2]

    def tag(self, reference, name):
        self.step()
        self.names[name] = self.names[reference]

    def stored_images(self):
        ids = sorted(set(self.names.values()))
        return [StoredImage(each, frozenset(name for name in self.names if self.names[name] == each), CHAINS[each]) for each in ids]

    def discard(self, image):
        for name in sorted(image.names, key=lambda name: "@" in name):
            self.step()
            self.removed.append(name)
            del self.names[name]
            self.damaged &= set().union(*(CHAINS[each] for each in self.names.values()), *self.containers.values())


@pytest.fixture
def store(run, monkeypatch):
    """A node that has pulled four images, of which two have a damaged layer."""
    store = Store()
    for method in ("image_id", "pull", "tag", "stored_images", "discard"):
        monkeypatch.setattr(Nerdctl, method, staticmethod(getattr(store, method)))
    monkeypatch.setattr(Nerdctl, "containers", lambda *_: store.containers)
    monkeypatch.setattr(Nerdctl, "still_has", lambda *_: False)
    for image in LAYERS:
        run("image_pull", name="lab/app:1", digest=digest(image))
    run("image_activate", name=ACTIVE)
    store.damaged = {TORCH}
    return store


@pytest.fixture
def pull(run):
    return lambda **options: run("image_pull", name="lab/app:1", digest=digest("active"), **options)


def test_all_that_shares_a_layer_goes_and_comes_back(store, pull):
    names, state = dict(store.names), node_state.PATH.read_text()
    assert (pull()["changed"], pull(check=True, again=True)["changed"], store.removed) == (False, True, [])
    result = pull(again=True)
    assert (result["changed"], result["pulled"], result["problems"], store.damaged) == (True, True, [], set())
    assert (store.names, node_state.PATH.read_text(), set(store.removed)) == (names, state, set(names) - {STRANGER})


def test_an_image_that_was_removed_by_hand_does_not_get_the_damaged_layer_back(store, pull):
    del store.names[ACTIVE], store.names[f"{APP}:1"]
    assert (pull(again=True)["pulled"], store.damaged, ACTIVE in store.names) == (True, set(), True)


def test_an_ordinary_pull_finishes_it_wherever_it_was_interrupted(store, pull):
    names, state = dict(store.names), node_state.PATH.read_text()
    for steps in itertools.count():
        store.damaged, store.removed, store.steps_left = {TORCH}, [], steps
        try:
            pull(again=True)
            break
        except KeyboardInterrupt:
            store.steps_left = None
        had_begun = "discarded" in json.loads(node_state.PATH.read_text())
        assert had_begun or not store.removed
        assert [pull(check=True)["changed"], pull()["changed"], pull()["changed"]] == [had_begun, had_begun, False]
        assert (store.names, node_state.PATH.read_text(), not store.damaged) == (names, state, had_begun)
    assert steps > len(names) * 2


@pytest.mark.parametrize("holder", ["name", "container", "owner"])
def test_what_is_not_ours_stays_and_is_named(store, pull, holder):
    if holder == "name":
        store.names["docker.io/lab/mine:1"] = digest("active")
    elif holder == "container":
        store.containers["0123456789ab"] = CHAINS[digest("active")]
    else:
        state = node_state.load()
        state["images"][f"nerdctl default {ACTIVE}"]["ours"] = False
        node_state.save(state, check=False)
    for check in (True, False):
        result = pull(check=check, again=True)
        assert (failure(result), result["changed"], store.removed) == ("image_kept", False, [])
        assert {"name": "lab/mine:1", "container": "0123456789ab", "owner": ACTIVE}[holder] in result["msg"]


def test_the_layers_above_those_that_a_users_image_keeps_are_mended(store, pull):
    store.names["docker.io/lab/mine:1"] = digest("cousin")
    names, result = dict(store.names), pull(again=True)
    assert (failure(result), result["changed"], "1 of the 3 layers" in result["msg"]) == ("image_kept", True, True)
    assert (store.damaged, store.names, COUSIN in store.removed) == (set(), names, False)


def test_nothing_goes_unless_the_registry_serves_the_image(store, pull):
    store.served.remove(digest("active"))
    assert (failure(pull(again=True)), store.removed) == ("image_not_found", [])


def test_another_image_that_the_registry_has_lost_stays(store, pull):
    store.served.remove(digest("cousin"))
    names, result = dict(store.names), pull(again=True)
    assert (result.get("failed"), codes(result["problems"]), COUSIN in result["problems"][0]["message"]) == (None, ["image_kept"], True)
    assert (store.damaged, store.names, COUSIN in store.removed) == (set(), names, False)


def test_another_image_that_is_lost_meanwhile_does_not_fail_the_pull(store, pull, monkeypatch):
    def discard(_engine, image):
        store.served.discard(digest("previous"))
        store.discard(image)

    monkeypatch.setattr(Nerdctl, "discard", discard)
    expected, result = set(store.names) - {PREVIOUS}, pull(again=True)
    assert (result.get("failed"), codes(result["problems"]), set(store.names)) == (None, ["image_not_found"], expected)
    assert pull()["changed"] is False


def test_all_comes_back_if_the_engine_refuses_a_removal(store, pull, monkeypatch):
    def discard(_engine, image):
        if ACTIVE in image.names:
            raise Failure("engine_failed", "image is being used by a container")
        store.discard(image)

    monkeypatch.setattr(Nerdctl, "discard", discard)
    names = dict(store.names)
    assert (failure(pull(again=True)), store.names) == ("image_kept", names)
