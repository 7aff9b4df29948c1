"""What a registry's answer means, by its HTTP status and its error code, as skopeo and the engines print them.

A client prints the status or the code, and seldom both: skopeo, podman and Docker drop the status if the body has a code.
Sources: the error codes of the OCI distribution spec; containers/image (docker/errors.go, docker_image_dest.go);
containerd (core/remotes); moby (daemon/containerd/registry_errors.go).
"""

from __future__ import annotations

from .signatures import Signature

# The first words of those in RFC 9110 and its predecessors.
_REASON_PHRASE = (
    r"(Bad|Unauthorized|Payment|Forbidden|Not|Method|Proxy|Request|Conflict|Gone|Length|Precondition|Payload|Content|Unsupported"
    r"|Unprocessable|Locked|Too|Unavailable|Internal|Service|Gateway|Insufficient)\b"
)


def _status(statuses: str) -> str:
    """Return the pattern for these HTTP statuses. One follows a client's word for it or the URL, or has its reason phrase after it."""
    words = r"(status ?(code)?:?|from registry|parsing HTTP|destination repository \S+|/v2/\S*|://\S*)"
    return rf"({words} ({statuses})(?![\w./-])|(^|: )({statuses}) \(?{_REASON_PHRASE})"


def _code(codes: str) -> str:
    """Return the pattern for these error codes, which are printed in lower case, with spaces, before the registry's message."""
    return rf"(^|: |://\S+ )({codes})(:|$)"  # A URL loses the colon after it along with its query.


# What the client was doing. A copy reads from one registry and writes to another, and only these words tell which one refused.
PUSHING = r"(at destination|whether a blob \S+ exists|initiating layer upload|uploading (layer|manifest)|writing manifest)"
# Docker names only the request for which it needed the token.
_GETTING_A_TOKEN = r'(fetch(ing)? (anonymous|oauth) token|requesting bear(er)? token|from daemon: (Head|Get) "\S+": )'

# A client leaves a code out if the message is the spec's own for it, so each pattern has that message too.
_TOO_MANY = rf"({_status('429')}|{_code('toomanyrequests')}|too many requests)"
_DENIED = (
    rf"({_status('40[13]')}|{_code('unauthorized|denied')}|authentication required|access (to the resource is )?denied"
    r"|no basic auth|invalid username|insufficient_scope|invalid_token|authorization failed)"
)
_NO_NAME = rf"({_code('name unknown|manifest unknown')}|repository name not known)"
_BAD_NAME = rf"({_code('name invalid')}|invalid repository name)"
_NO_BLOB = rf"({_code('(manifest )?blob unknown|unknown blob')}|blob unknown to registry)"
_UNSUPPORTED = rf"({_status('405')}|{_code('unsupported')}|the operation is unsupported)"
_BAD_MANIFEST = rf"({_status('415')}|{_code('manifest invalid')}|attempted the following formats)"
_SERVER_FAILED = _status(r"408|5\d\d")
# A code that is not the spec's is printed as "unknown". Docker on containerd's store prints no code at all.
_OTHER_CODE = (
    r"(error from registry:|((manifest \S+|upload to \S+) (in|to) \S+|registry \S+|://\S+|fetching blob|chunked|from daemon|attempts=\d+)"
    r":? unknown(:|$| error))"
)
_OTHER_REFUSAL = "|".join([_status(r"4\d\d"), _OTHER_CODE, _code("tag invalid|manifest unverified|unavailable")])
# So what is missing can only be told from the words, as with Harbor's NOT_FOUND.
_SAYS_NOT_FOUND = (
    r"((artifact|repository|repo|project) \S+ (tag (\S+ )?)?not found|(unknown|from registry): not found|does not exist in the registry)"
)

BUSY_REMEDY = "The cluster's registry, or a front end before it, limits the rate of requests. Have that limit raised, or run again later."
NESTING_REMEDY = (
    "Images are stored under nested names, such as ORG/docker.io/pytorch/pytorch. "
    "If the registry is Quay, it needs release 3.6 or later, with FEATURE_EXTENDED_REPOSITORY_NAMES on."
)

# fmt: off
_WHOEVER_ASKS = (
    Signature(rf"proxy authentication required|{_status('407')}", "proxy_failed",
              "The proxy wants a login. Give it in the proxy's URL, as http://user:password@host:port."),
    Signature(r"will exceed the configured upper limit|quota has been exceeded", "disk_full",
              "Have the registry's owner raise the project's quota, or delete images there."),
    Signature(r"authorization token has expired", "registry_denied",
              "The login has expired. Give a new password for this registry, as from aws ecr get-login-password for ECR."),
    Signature(rf"{PUSHING}.*{_TOO_MANY}", "rate_limited", BUSY_REMEDY),
    Signature(_TOO_MANY, "rate_limited"),
    Signature(rf"{_GETTING_A_TOKEN}.*({_status('40[45]')}|{_SERVER_FAILED})", "registry_error",
              "The registry's token service failed. Tell the registry's owner, and run again."),
    Signature(rf"{_GETTING_A_TOKEN}.*{_status('(?!40[13])4[0-9][0-9]')}", "registry_denied",
              "The registry's token service refused the request. Check the image's name, and the username and password for this registry."),
    Signature(rf"pinging (container|docker) registry .*{_status('404')}", "registry_unreachable",
              "A web server answers at this address, but no registry. Check the address and port, and the front end's route for /v2/."),
    Signature(_status("413"), "upload_too_large"),
)

_OF_A_PUSH = (
    Signature(r"uploading layer.*(unauthorized(:|$)|authentication required)", "token_expired"),
    Signature(rf"{PUSHING}.*{_status('507')}", "disk_full", "The cluster's registry is full. Have its owner free space there."),
    Signature(rf"{PUSHING}.*{_SERVER_FAILED}", "registry_error"),
    Signature(rf"{PUSHING}.*(too large|exceeds? (the )?max(imum)? )", "upload_too_large"),
    Signature(rf"{PUSHING}.*{_DENIED}", "registry_denied",
              "Check that the project or organisation in the registry's address exists, and give the username and password of an "
              "account that may create repositories and push there."),
    Signature(_code("digest invalid"), "blob_corrupt"),
    Signature(rf"{_code('blob upload (unknown|invalid)|size invalid|range invalid')}|blob upload unknown to|provided length did not match"
              rf"|uploading layer.*{_status('404|416')}|{PUSHING}.*{_NO_BLOB}", "registry_error",
              "The cluster's registry lost an upload, or got only a part. Run again. If this comes back, check that its servers share "
              "their storage and secret, and that no front end cuts a large or long request."),
    Signature(rf"{PUSHING}.*({_status('404')}|{_NO_NAME}|{_SAYS_NOT_FOUND})", "repository_missing"),
    Signature(rf"{PUSHING}.*{_BAD_NAME}", "registry_denied", NESTING_REMEDY),
    Signature(rf"{PUSHING}.*{_UNSUPPORTED}", "registry_denied",
              "The cluster's registry takes no pushes at this address. It may be read-only, or a cache."),
    Signature(rf"{PUSHING}.*{_BAD_MANIFEST}", "registry_denied",
              "The cluster's registry does not take this image's manifest, whose digest must not change. "
              "Have it accept both OCI and Docker schema 2 images."),
    Signature(rf"{PUSHING}.*({_OTHER_REFUSAL})", "registry_denied",
              "The cluster's registry, or a front end before it, refused the push. Show the message to its owner."),
)

_OF_A_READ = (
    Signature(_SERVER_FAILED, "registry_error"),
    Signature(_DENIED, "registry_denied"),
    Signature(rf"{_NO_BLOB}|fetching blob: .*{_status('404')}|(content at \S+|fetch content .* from remote:) not found", "image_not_found",
              "The registry has the image, but has lost a layer of it. Mirror the image again, or tell the registry's owner."),
    Signature(rf"{_status('404')}|{_NO_NAME}|{_BAD_NAME}|{_SAYS_NOT_FOUND}|\S@sha256:\w+: not found|manifest for \S+ not found"
              r"|resolve (reference|image).*: not found", "image_not_found"),
    Signature(rf"{_OTHER_REFUSAL}|{_UNSUPPORTED}|{_BAD_MANIFEST}", "registry_denied",
              "The registry, or a front end before it, refused the request. Check the image's name and the username and password "
              "for this registry, and show the message to its owner."),
)
# fmt: on

ANSWERS = (*_WHOEVER_ASKS, *_OF_A_PUSH, *_OF_A_READ)
