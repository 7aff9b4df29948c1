"""Harbor, Quay and proxy caches, as the site's registry and as sources. The servers are stand-ins; skopeo is real."""

from types import SimpleNamespace

import pytest
from lab import images

from plugins.module_utils._problems import Failure
from plugins.module_utils._registry import refusals
from plugins.module_utils._system.diagnosis import diagnose
from plugins.module_utils._system.reference import parse_reference
from plugins.plugin_utils._fleet.mirror_host import Fetcher
from unit.builders import reader
from unit.real_registries import PLATFORM, call, registries, store, tls  # noqa: F401  (fixtures)

# ruff: noqa: F811  (fixtures)

both = pytest.mark.parametrize("kind", ["harbor", "quay"])
in_both_modes = pytest.mark.parametrize("check", [False, True], ids=["real", "check"])


def mirror(call, registries, registry, **arguments):
    return call("image_mirror", images=[registries.name], registry=registry, upstreams=[registries.upstream], **arguments)


def resolved(call, registries):
    image = call("image_info", name=registries.name, upstreams=[registries.upstream])["platforms"][PLATFORM]
    return {"name": registries.name, "platform": PLATFORM, **{key: image[key] for key in ("digest", "config", "layers")}}


def writes(server):
    return [entry for entry in server.log if entry[0] not in ("GET", "HEAD")]


@both
def test_a_first_push_into_an_empty_project(call, registries, kind):
    digest, server = registries.publish(), registries.start(kind)
    registry = registries.endpoint(server)
    foreseen = mirror(call, registries, registry, check=True)
    assert (foreseen["changed"], foreseen.get("problem"), writes(server)) == (True, None, [])

    first = mirror(call, registries, registry)
    assert (first["changed"], first["digests"]) == (True, {registries.name: {PLATFORM: digest}})
    assert server.stores(f"{registries.project}/{parse_reference(registries.name).mirror_path}")
    second = mirror(call, registries, registry)
    assert (second["changed"], second["digests"]) == (False, first["digests"])


@in_both_modes
@pytest.mark.parametrize(("kind", "public"), [("harbor", False), ("harbor", True), ("quay", False)])
def test_a_wrong_password_is_named(call, registries, kind, public, check):
    registries.publish()
    registry = registries.endpoint(registries.start(kind, public), password="stale")
    problem = mirror(call, registries, registry, check=check)["problem"]
    assert (problem["code"], problem["message"]) == ("registry_denied", f"{registry['address']} rejects the username and password")


@both
def test_an_account_that_may_not_push_is_not_told_that_its_password_is_wrong(call, registries, kind):
    registries.publish()
    problem = mirror(call, registries, registries.endpoint(registries.start(kind), "reader"))["problem"]
    assert (problem["code"], "rejects the username" in problem["message"]) == ("registry_denied", False)
    assert "push" in problem["remedy"]


def test_a_current_skopeos_words_for_a_refused_push_get_the_same_remedy():
    printed = "checking whether a blob sha256:12 exists in quay.example/hpc/app: authentication required"
    assert "push" in diagnose("Copying", printed, "copy_failed", "skopeo")["remedy"]


@in_both_modes
@pytest.mark.parametrize(
    ("kind", "options", "endpoint", "code", "remedy"),
    [
        ("harbor", {}, {"project": "misspelt"}, "repository_missing", "Create that project"),
        ("harbor", {}, {"username": None}, "registry_denied", "Give the username and password"),
        ("quay", {"nested": False}, {}, "registry_denied", "FEATURE_EXTENDED_REPOSITORY_NAMES"),
    ],
)
def test_a_registry_that_cannot_take_the_image_says_why(call, registries, kind, options, endpoint, code, remedy, check):
    registries.publish()
    server = registries.start(kind, **options)
    problem = mirror(call, registries, registries.endpoint(server, **endpoint), check=check)["problem"]
    assert (problem["code"], writes(server)) == (code, [])
    assert remedy in problem["remedy"]


@both
def test_without_push_a_missing_image_gets_the_command_that_adds_it(call, registries, kind):
    registries.publish()
    server = registries.start(kind)
    problem = mirror(call, registries, registries.endpoint(server, "reader"), push=False)["problem"]
    assert (problem["code"], "skopeo copy" in problem["remedy"], writes(server)) == ("image_not_found", True, [])


@pytest.mark.parametrize(
    ("kind", "endpoint"),
    [("harbor", {}), ("harbor", {"project": "", "username": None}), ("quay", {}), ("quay", {"project": "", "username": None})],
    ids=["harbor-project", "harbor-as-user-registry", "quay-organisation", "quay-as-user-registry"],
)
def test_an_earlier_source_that_lacks_the_image_gives_way(call, registries, kind, endpoint):
    digest = registries.publish()
    upstreams = [registries.endpoint(registries.start(kind), **endpoint), registries.upstream]
    target = {"address": f"http://{registries.store.address}/own"}
    result = call("image_mirror", images=[registries.name], registry=target, upstreams=upstreams)
    assert (result["changed"], result["digests"]) == (True, {registries.name: {PLATFORM: digest}})


@both
def test_an_earlier_source_that_rejects_the_password_does_not(call, registries, kind):
    registries.publish()
    upstreams = [registries.endpoint(registries.start(kind), password="stale"), registries.upstream]
    assert call("image_info", name=registries.name, upstreams=upstreams)["problem"]["code"] == "registry_denied"


def test_an_outage_behind_a_refusal_tells_of_both_and_is_no_absence(call, registries):
    upstreams = [registries.endpoint(registries.start("quay")), registries.stopped_upstream]
    problem = call("image_info", name=registries.name, upstreams=upstreams)["problem"]
    assert (problem["code"], "not authorized" in problem["message"]) == ("registry_unreachable", True)
    assert not refusals.means_absent(problem)


@both
def test_the_contents_of_a_registry_that_lacks_one_repository(call, registries, kind):
    registries.publish()
    server, image = registries.start(kind), resolved(call, registries)
    mirror(call, registries, registries.endpoint(server))
    asked = {"images": [{**image, "name": "a.test/absent:1"}, image], "image": "a.test/registry:2"}
    found = call("_registry_contents", registry=registries.endpoint(server), **asked)
    assert (found["present"], found["obstacle"]) == ([f"{parse_reference(registries.name).mirror_path}@{image['digest']}"], None)
    refused = call("_registry_contents", registry=registries.endpoint(server, password="stale"), **asked)
    assert (refused["present"], refused["obstacle"]["code"]) == ([], "registry_denied")


@both
def test_a_bundle_takes_its_left_out_layer_from_another_repository(call, registries, kind, tmp_path):
    registries.publish()
    registry = registries.endpoint(registries.start(kind))
    donor = mirror(call, registries, registry)["images"][0]
    shared = images.files_layer({"content": f"upstream {registries.repository}"})
    registries.repository += "-next"
    images.push(registries.name, [shared, images.files_layer({"more": "new"})], options=["--dest-tls-verify=false"])
    image = resolved(call, registries)
    call("_export", folder=str(tmp_path), images=[image], leave_out=[shared["digest"]], timeout=60, upstreams=[registries.upstream])
    assert not (tmp_path / "blobs" / shared["digest"].replace(":", "/")).exists()

    image["donors"] = [{key: donor[key] for key in ("path", "digest", "tag")}]
    result = call("image_mirror", resolved=[image], registry=registry, blobs=str(tmp_path / "blobs/sha256"))
    assert (result["changed"], result["digests"]) == (True, {registries.name: {PLATFORM: image["digest"]}})


@both
def test_as_the_only_source_an_empty_registry_reads_as_lacking_the_image(call, registries, kind):
    """adopt.yml asks in this way."""
    only = {**registries.endpoint(registries.start(kind)), "host": registries.store.address}
    assert refusals.means_absent(call("image_info", name=registries.name, upstreams=[only])["problem"])


def test_a_proxy_cache_is_an_upstream(call, registries):
    digest, cache = registries.publish(), registries.start("harbor", cache=True)
    upstreams = [{**registries.endpoint(cache, "reader"), "host": registries.store.address}]
    target = {"address": f"http://{registries.store.address}/own"}
    assert (
        call("image_mirror", images=[registries.name], registry=target, upstreams=upstreams)["digests"][registries.name][PLATFORM] == digest
    )
    assert [
        path for _method, path, status in cache.log if status == 200 and f"/{registries.project}/{registries.repository}/blobs/" in path
    ]
    absent = call("image_info", name=registries.name.removesuffix("1") + "absent", upstreams=upstreams)
    assert absent["problem"]["code"] == "image_not_found"


@pytest.mark.parametrize(("push", "check"), [(True, False), (False, False), (False, True)])
def test_a_proxy_cache_as_the_sites_registry_is_sent_to_the_upstreams(call, registries, push, check):
    registries.publish()
    registry = registries.endpoint(registries.start("harbor", cache=True))
    problem = mirror(call, registries, registry, push=push, check=check)["problem"]
    assert (problem["code"], "pytorch_upstreams" in problem["remedy"]) == ("bad_setting", True)


@pytest.mark.parametrize("cache", [True, False])
def test_a_site_whose_only_way_out_is_its_registry_learns_if_that_is_a_cache(call, registries, cache):
    def require(module, arguments):
        result = call(module.name, **arguments)
        if "problem" in result:
            raise Failure.of(result["problem"])
        return result

    registries.publish()
    address = f"{registries.start('harbor', public=True, cache=cache).address}/{registries.project}"
    settings = reader(
        registry={"address": address, "ca_file": str(registries.tls.certificate), "push": False},
        upstreams={registries.store.address: {"address": registries.closed}},
        retries=0,
    )
    fetcher = Fetcher(SimpleNamespace(settings=settings, require=require), SimpleNamespace(lock={"images": {}, "versions": {}}))
    with pytest.raises(Failure) as caught:
        fetcher(registries.name, "1", [PLATFORM])
    assert (caught.value.problem["code"], "pytorch_upstreams" in caught.value.problem["remedy"]) == ("registry_unreachable", cache)
