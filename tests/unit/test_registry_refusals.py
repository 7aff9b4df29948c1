"""Every HTTP status and every error code of the distribution spec, from each side of a copy, as real releases of skopeo print them."""

import http
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab.cache import CHECKOUT
from lab.stand_ins import Reply, as_json, error

from plugins.module_utils._problems import Failure
from plugins.module_utils._registry import mirror, refusals, replica, target
from plugins.module_utils._registry.skopeo import Skopeo, in_registry
from plugins.module_utils._system.diagnosis import diagnose
from unit.real_registries import PLATFORM, call, registries, skopeo, store, tls  # noqa: F401  (fixtures)

# ruff: noqa: F811  (fixtures)

CASES = CHECKOUT.parent / "shared/cases/open"
DENIED, ABSENT, FAILED = "registry_denied", "image_not_found", "registry_error"
# status -> the problem when an image is read, and when an upload is started
STATUSES = {
    **dict.fromkeys([400, 401, 402, 403, 405, 406, 409, 410, 412, 415, 422, 451], (DENIED, DENIED)),
    **dict.fromkeys([408, 500, 501, 502, 503, 504, 520], (FAILED, FAILED)),
    404: (ABSENT, "repository_missing"),
    407: ("proxy_failed", "proxy_failed"),
    413: ("upload_too_large", "upload_too_large"),
    429: ("rate_limited", "rate_limited"),
    507: (FAILED, "disk_full"),
}
# The step at which a registry gives a code, its status, the code, Distribution's own message for it, and the problem.
CODES = [
    ("layer", 404, "BLOB_UNKNOWN", "blob unknown to registry", ABSENT),
    ("manifest", 404, "MANIFEST_UNKNOWN", "manifest unknown", ABSENT),
    ("manifest", 404, "NAME_UNKNOWN", "repository name not known to registry", ABSENT),
    ("manifest", 400, "NAME_INVALID", "invalid repository name", ABSENT),
    ("manifest", 400, "MANIFEST_INVALID", "manifest invalid", DENIED),
    ("manifest", 401, "UNAUTHORIZED", "authentication required", DENIED),
    ("manifest", 403, "DENIED", "requested access to the resource is denied", DENIED),
    ("manifest", 405, "UNSUPPORTED", "The operation is unsupported.", DENIED),
    ("manifest", 429, "TOOMANYREQUESTS", "too many requests", "rate_limited"),
    ("manifest", 412, "OF_NO_SPEC", "unknown error", DENIED),
    ("upload start", 404, "NAME_UNKNOWN", "repository name not known to registry", "repository_missing"),
    ("upload start", 400, "NAME_INVALID", "invalid repository name", DENIED),
    ("upload start", 401, "UNAUTHORIZED", "authentication required", DENIED),
    ("upload start", 403, "DENIED", "requested access to the resource is denied", DENIED),
    ("upload start", 405, "UNSUPPORTED", "The operation is unsupported.", DENIED),
    ("upload start", 429, "TOOMANYREQUESTS", "too many requests", "rate_limited"),
    ("upload start", 412, "OF_NO_SPEC", "unknown error", DENIED),
    ("upload", 404, "BLOB_UPLOAD_UNKNOWN", "blob upload unknown to registry", FAILED),
    ("upload", 400, "BLOB_UPLOAD_INVALID", "blob upload invalid", FAILED),
    ("upload", 401, "UNAUTHORIZED", "authentication required", "token_expired"),
    ("upload end", 400, "SIZE_INVALID", "provided length did not match content length", FAILED),
    ("upload end", 400, "DIGEST_INVALID", "provided digest did not match uploaded content", "blob_corrupt"),
    ("manifest upload", 400, "MANIFEST_BLOB_UNKNOWN", "blob unknown to registry", FAILED),
    ("manifest upload", 400, "MANIFEST_INVALID", "manifest invalid", DENIED),
]
READING = ("ping", "token", "manifest", "layer")


def without_a_code(status):
    """Return the replies of a front end: a page, nothing, and JSON of its own. None has the status in its body."""
    page = Reply(status, b"<html>\r\n<head><title>Sorry</title></head>\r\n</html>\r\n", {"Content-Type": "text/html"})
    return [page, Reply(status), as_json(status, {"message": "sorry"})]


def at_once(reply):
    """skopeo would pause for half a minute after a 429."""
    return Reply(reply.status, reply.body, {**reply.headers, "Retry-After": "0"})


@pytest.fixture
def copy(registries, skopeo):
    """Copies an image from or to a registry that refuses one step. Returns the problem, which must name that registry alone."""
    registries.publish()
    server, numbers = registries.refusing({}), itertools.count()
    refusing, willing = registries.endpoint(server, None, project=""), {"address": f"http://{registries.store.address}"}

    def copy(step, reply):
        server.replies = {step: at_once(reply)}
        origin, goal = (refusing, willing) if step in READING else (willing, refusing)
        there, here = f"{registries.repository}:1", f"{registries.project}/copy{next(numbers)}:1"
        with in_registry(origin, there) as source, in_registry(goal, here) as destination, pytest.raises(Failure) as raised:
            Skopeo().copy(source, destination)
        found = raised.value.problem
        assert found["message"].startswith(f"{'Copying' if step in READING else 'Pushing to'} {server.address}/"), found
        assert step in READING or "pytorch_upstreams" not in found["remedy"], found
        return found

    return copy


def test_a_status_decides_whatever_the_body(copy):
    for number, (status, expected) in enumerate(STATUSES.items()):
        reply = without_a_code(status)[number % 3]
        assert (copy("manifest", reply)["code"], copy("upload start", reply)["code"]) == expected, status


def test_a_code_decides_whatever_its_message(copy):
    for step, status, code, usual, expected in CODES:
        for message in (usual, "sorry"):
            found = copy(step, error(status, code, message))
            assert found["code"] == expected, found


def test_a_token_service_never_says_that_an_image_is_absent(copy):
    for status, expected in {400: DENIED, 401: DENIED, 403: DENIED, 404: FAILED, 422: DENIED, 429: "rate_limited", 503: FAILED}.items():
        assert [copy(step, Reply(status))["code"] for step in ("token", "push token")] == [expected] * 2, status


def test_a_web_server_without_a_registry_is_an_outage(copy):
    assert [copy("ping", Reply(status))["code"] for status in (403, 404, 502)] == [DENIED, "registry_unreachable", FAILED]


@given(st.sampled_from(list(http.HTTPStatus)).filter(lambda status: status >= 400), st.from_regex(r"[a-z0-9]{1,12}", fullmatch=True))
def test_every_client_gets_the_same_problem_for_a_status_whatever_the_images_name(status, name):
    printed = [
        f'reading manifest 1 in r/{name}: StatusCode: {status.value}, ""',
        f"reading manifest 1 in r/{name}: received unexpected HTTP status: {status.value} {status.phrase}",
        f"unexpected status from HEAD request to https://r/v2/{name}/manifests/1?ns=r: {status.value} {status.phrase}",
        f"Error response from daemon: error parsing HTTP {status.value} response body: unexpected end of JSON input",
    ]
    (code,) = {diagnose("Pulling", text, "engine_failed", "skopeo")["code"] for text in printed}
    assert code == STATUSES.get(status, [DENIED if status < 500 else FAILED])[0]


def mirrored(call, registries, registry, upstream=None):
    upstreams = [{**upstream, "host": registries.store.address} if upstream else registries.upstream]
    return call("image_mirror", images=[registries.name], registry=registry, upstreams=upstreams)["problem"]


def resolved(call, registries):
    image = call("image_info", name=registries.name, upstreams=[registries.upstream])["platforms"][PLATFORM]
    return {"name": registries.name, "platform": PLATFORM, "donors": [], **{key: image[key] for key in ("digest", "config", "layers")}}


def reported(name):
    head, _gap, body = (CASES / name).read_text().partition("\n\n")
    status, *headers = head.splitlines()
    return Reply(int(status.split()[1]), body.encode(), dict(line.split(": ", 1) for line in headers))


@pytest.mark.skipif(not CASES.is_dir(), reason="the shared cases are not beside this checkout")
def test_the_reported_refusals_get_their_answers(call, registries, skopeo):
    registries.publish()
    server = registries.refusing({})
    for name in ("ghcr-denied.http", "ecr-login-expired.http"):
        server.replies = {"manifest": reported(name)}
        upstream = {**registries.endpoint(server, project=""), "host": registries.store.address}
        assert call("image_info", name=registries.name, upstreams=[upstream])["problem"]["code"] == DENIED
    for steps, name, code, remedy in (
        (["manifest", "layer check", "upload start"], "ecr-no-repository.http", "repository_missing", "Create the repository"),
        (["upload"], "nginx-413.http", "upload_too_large", "limit on a request's size"),
    ):
        server.replies = dict.fromkeys(steps, reported(name))
        found = mirrored(call, registries, registries.endpoint(server))
        assert (found["code"], remedy in found["remedy"], f"{server.address}/{registries.project}/" in found["message"]) == (
            code,
            True,
            True,
        )


def test_an_upstreams_refusal_during_a_copy_is_not_laid_on_the_clusters_registry(call, registries, skopeo):
    registries.publish()
    image, cluster = resolved(call, registries), registries.refusing({})
    upstream = registries.endpoint(registries.refusing({"token": Reply(400)}), project="")
    arguments = {"registry": registries.endpoint(cluster), "upstreams": [{**upstream, "host": registries.store.address}]}
    found = call("image_mirror", resolved=[image], **arguments)["problem"]
    assert (found["code"], found["message"].startswith(f"Copying {upstream['address']}")) == (DENIED, True)
    assert ("nested names" in found["remedy"], "push" in found["remedy"], refusals.means_absent(found)) == (False, False, False)


def test_a_rate_limit_has_the_remedy_for_whoever_set_it(call, registries):
    registries.publish()
    server = registries.refusing({"manifest": at_once(Reply(429))})
    willing = {"address": f"http://{registries.store.address}/{registries.project}"}
    assert "cluster's registry" in mirrored(call, registries, registries.endpoint(server))["remedy"]
    assert "pytorch_upstreams" in mirrored(call, registries, willing, registries.endpoint(server, project=""))["remedy"]


@pytest.mark.parametrize(
    ("step", "status", "gives_way"),
    [("manifest", 404, True), ("manifest", 403, False), ("manifest", 400, False), ("token", 400, False), ("ping", 404, False)],
)
def test_only_absence_lets_the_next_source_answer(call, registries, step, status, gives_way):
    registries.publish()
    earlier = registries.endpoint(registries.refusing({step: without_a_code(status)[0]}), project="")
    assert ("problem" not in call("image_info", name=registries.name, upstreams=[earlier, registries.upstream])) == gives_way


def test_a_quay_without_nested_names_is_named_by_every_skopeo(call, registries, skopeo):
    registries.publish()
    assert "nested names" in mirrored(call, registries, registries.endpoint(registries.start("quay", nested=False)))["remedy"]


def test_an_export_and_an_import_name_the_side_that_refused(call, registries, skopeo, tmp_path):
    registries.publish()
    image = resolved(call, registries)
    server = registries.refusing({"layer": Reply(403), "upload start": error(404, "NAME_UNKNOWN", "sorry")})
    export = {"folder": str(tmp_path), "images": [image], "leave_out": [], "timeout": 60}
    upstream = {**registries.endpoint(server, project=""), "host": registries.store.address}
    found = call("_export", **export, upstreams=[upstream])["problem"]
    assert (found["code"], "push" in found["remedy"]) == (DENIED, False)
    call("_export", **export, upstreams=[registries.upstream])
    found = call("image_mirror", resolved=[image], registry=registries.endpoint(server), blobs=str(tmp_path / "blobs/sha256"))["problem"]
    assert (found["code"], found["message"].startswith(f"Pushing to {server.address}/")) == ("repository_missing", True)


def test_a_replica_names_the_source_that_refused(call, registries, monkeypatch):
    registries.publish()
    image, source = resolved(call, registries), registries.endpoint(registries.refusing({"manifest": Reply(403)}), None)
    own = target.find_target({"address": f"http://{registries.store.address}/{registries.project}"})
    monkeypatch.setattr(mirror, "find_target", lambda *_arguments: own)
    with pytest.raises(Failure) as raised:
        replica._fill([image], source, {"source_is_replica": False, "retries": 0, "timeout": 60, "cluster": "c"})
    assert (raised.value.problem["code"], str(raised.value).startswith(f"Copying {source['address']}/")) == (DENIED, True)
