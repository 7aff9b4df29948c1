"""Judges the runs on one cluster."""

import collections
import json
from dataclasses import dataclass

from flow.histories import pins
from flow.histories.pins import Pin, Request, Sight
from flow.histories.settings import UNNAMED, VENDORS, Settings
from flow.histories.views import DIGESTS


def _image_of(digest):
    return digest.partition("#")[0]


def _unpinned():
    return {Pin()}


@dataclass(frozen=True)
class KeptDefault:
    """A rollback of only some nodes has returned one to its former default, and holds it there."""

    name: str
    digest: str
    instead_of: int  # the identity of the default that it has given up


class Oracle:
    def __init__(self, vendors):
        self.vendors = vendors  # of each host
        self.settings = Settings()
        self.pins = collections.defaultdict(_unpinned)  # a version's identity and a vendor -> the states that its pin may be in
        self.identities = {host: {} for host in vendors}  # the version that each name means on each node, which may have missed a rename
        self.kept = {}  # host -> KeptDefault
        self.has_moved = False  # whether any pin or default may ever have changed
        self.is_rolled_back = False  # whether the last run was a rollback that succeeded on all nodes

    def lose(self, keeper):
        """The record, or an admin's state folder, is gone."""
        for key, states in self.pins.items():
            self.pins[key] = {pins.after_loss_of(keeper, pin) for pin in states}

    def lose_everything(self, views):
        self.is_rolled_back = False
        for identity, vendor in list(self.pins):
            running, digests = {}, set()
            for host in self._hosts(vendor):
                view = views[host]
                for name in [name for name in view.active if self.identities[host].get(name) == identity]:
                    digests |= {view.active[name], view.previous.get(name)} - {None}
                    if name in view.offered:
                        running[host] = view.offered[name]
            self.pins[identity, vendor] |= set(pins.after_total_loss(running, digests))

    def judge(self, event):
        known_before = {host: dict(names) for host, names in self.identities.items()}
        for host in self.vendors:
            self._check_kept_default(event, host)
            self._check_names(event, host)
            self._learn_names(event, host)
        if event.playbook == "rollback" and not event.is_unfinished:
            self._check_rollbacks_verdict(event)

        # The default comes first, because a new version starts from its digest.
        default = self.settings.versions[self.settings.default].identity
        earlier = {key: set(states) for key, states in self.pins.items()}
        for identity in sorted({0, *self.settings.identities.values(), *(each for each, _ in self.pins)}, key=lambda each: each != default):
            for vendor in VENDORS:
                hosts = [host for host in self._hosts(vendor) if not self._keeps(host, identity)]
                sights = [self._sight(event, host, identity, known_before[host]) for host in hosts]
                self._follow_pin(event, (identity, vendor), self._request(event, identity, vendor, earlier), sights)

        for host in event.reached:
            self._check_default(event, host)
            self._check_warning(event, host)
            before, after = event.before[host], event.after[host]
            if event.playbook == "rollback" and event.is_partial and after.default != before.default:
                self.kept[host] = KeptDefault(after.default, after.running, known_before[host][before.default])
        self.has_moved |= any(pin.previous or pin.unsaved for states in self.pins.values() for pin in states)
        self.has_moved |= any(view.former_default is not None for view in event.after.values())
        self.is_rolled_back = event.playbook == "rollback" and event.run.status == 0 and not event.is_partial

    def _hosts(self, vendor):
        return [host for host, each in self.vendors.items() if each == vendor]

    def _keeps(self, host, identity):
        return host in self.kept and self.settings.identities[self.kept[host].name] == identity

    def _check_kept_default(self, event, host):
        """The hold lasts until the settings have another default, or an update asks for either version."""
        kept, after = self.kept.get(host), event.after[host]
        if not kept or not after.active:
            return
        is_asked = event.update in (True, "held", "default", self.vendors[host], kept.name, self.settings.default)
        is_outdated = self.settings.versions[self.settings.default].identity != kept.instead_of
        has_left = (after.default, after.running) != (kept.name, kept.digest)
        if event.playbook == "pytorch" and (is_asked or is_outdated) and (has_left or self._is_deployed(event, host)):
            del self.kept[host]
            return
        assert not has_left, f"{host} has left the default on which it is held"
        assert not self._is_deployed(event, host) or "node_held" in event.codes(host), f"{host} keeps its default without a warning"

    def _check_names(self, event, host):
        """Only a prune removes a name, and only a retired one. A run that ends leaves a node with the versions of the settings."""
        before, after = event.before[host], event.after[host]
        if host not in event.reached or event.is_staged:
            assert (after.default, after.offered, after.retired) == (before.default, before.offered, before.retired), f"{host} was changed"
        gone = set(before.active) - set(after.active) - {UNNAMED}
        assert gone <= (set(before.retired) if event.playbook == "prune" else set()), f"{host} has lost the versions {gone}"
        for name in set(after.retired) - {UNNAMED}:
            may_have_returned = event.playbook == "rollback" and name in before.offered and after.retired[name] == before.previous.get(name)
            assert after.retired[name] == before.active.get(name) or may_have_returned, f"The retired version {name} has changed on {host}"
        if self._is_deployed(event, host):
            images = {name: _image_of(digest) for name, digest in after.offered.items()}
            wanted, kept = (self.settings.default, self.settings.offered(self.vendors[host])), self.kept.get(host)
            if kept:
                wanted = (kept.name, {**wanted[1], kept.name: _image_of(kept.digest)})
            assert (after.default, images) == wanted, f"{host} has the default and versions {after.default, images}, and not {wanted}"

    def _is_deployed(self, event, host):
        return event.playbook == "pytorch" and host in event.reached and not event.is_unfinished and not event.is_staged

    def _learn_names(self, event, host):
        for name, digest in event.after[host].offered.items():
            has_changed = event.playbook == "pytorch" and digest != event.before[host].offered.get(name)
            if self._is_deployed(event, host) or has_changed or name not in self.identities[host]:
                self.identities[host][name] = self.settings.identities[name]

    def _sight(self, event, host, identity, known_before):
        before, after = event.before[host], event.after[host]
        was_called = next((name for name in before.offered if known_before[name] == identity), None)
        is_called = next((name for name in after.offered if self.identities[host][name] == identity), None)
        defaults = () if before.former_default is None else (before.default, before.former_default)
        returns_default = event.playbook == "rollback" and any(known_before[name] == identity for name in defaults)
        is_revived = returns_default and was_called is None and is_called == before.former_default
        return Sight(
            host=host,
            before=before.active[is_called] if is_revived else before.offered.get(was_called),
            after=after.offered.get(is_called),
            own_previous=before.previous.get(was_called),
            is_reached=host in event.reached,
            is_empty=not before.active,
            returns_default=returns_default,
            held_on=self._held_digests(host) if identity not in known_before.values() else frozenset(),
        )

    def _held_digests(self, host):
        return frozenset(hold.digest for states in self.pins.values() for pin in states for hold in pin.holds if hold.host == host)

    def _starts(self, event, identity, vendor, image, earlier):
        """A new version starts from the default's digest for the same image. Otherwise it is resolved, or taken from any version.

        A new default may also take over the digest before, to which a rollback returns.
        """
        default = self.settings.versions[self.settings.default].identity

        def states(key):
            return self.pins[key] | earlier.get(key, set())

        def fits(pin):
            return pin.current and _image_of(pin.current) == image

        of_default = states((default, vendor)) if identity != default else set()
        if any(map(fits, of_default)) and all(pin.current for pin in of_default):
            return frozenset((pin.current, None) for pin in of_default if fits(pin))
        of_any = [pin for key in list(self.pins) for pin in states(key) if fits(pin)]
        taken_over = {(pin.current, pin.previous) for pin in of_any if identity == default}
        return frozenset({(event.newest[image], None), *((pin.current, None) for pin in of_any), *taken_over})

    def _request(self, event, identity, vendor, earlier):
        offered = self.settings.offered(vendor)
        name = next((name for name in offered if self.settings.versions[name].identity == identity), None)
        is_declared = name is not None
        is_asked = is_declared and (event.update in (True, vendor, name) or (event.update, name) == ("default", self.settings.default))
        may_start = is_declared and event.playbook in ("pytorch", "bundle_import")
        return Request(
            admin=event.admin,
            is_declared=is_declared,
            is_unfinished=event.is_unfinished,
            is_staged=event.is_staged,
            update_to=event.newest[offered[name]] if is_asked else None,
            ends_holds=event.update == "held",
            starts=self._starts(event, identity, vendor, offered[name], earlier) if may_start else frozenset(),
        )

    def _follow_pin(self, event, key, request, sights):
        after_rollback = pins.after_partial_rollback if event.is_partial else pins.after_whole_rollback
        after = {"pytorch": pins.after_deployment, "rollback": after_rollback}.get(event.playbook, pins.after_idle_run)
        found = {state for pin in self.pins[key] for state in pins.before_run(pin, request, sights)}
        states = {state for pin in found for state in after(pin, request, sights)}
        names = [name for name, identity in self.settings.identities.items() if identity == key[0]]
        moves = ", ".join(f"{sight.host}: {sight.before} -> {sight.after}" for sight in sights)
        assert states, f"Nothing explains {moves} in the version {names}. Its pin was one of {self.pins[key]}"
        self.pins[key] = states

    def _check_rollbacks_verdict(self, event):
        if self.is_rolled_back:
            assert event.after == event.before, "A repeated rollback has changed a node"
        deployed = [host for host in event.reached if event.before[host].active]
        has_returned = any(event.after[host].offered != event.before[host].offered for host in deployed)
        if self.is_rolled_back or (has_returned and not event.is_partial):
            assert "no_previous" not in event.errors, "The rollback had something to return to"
        if deployed and not self.has_moved:
            assert "no_previous" in event.errors, "The rollback had nothing to return to, and did not say so"
        for host in event.reached:
            if host not in deployed:
                assert "not_deployed" in event.codes(host), f"{host} has nothing deployed, and the rollback did not say so"
            elif set(self.settings.offered(self.vendors[host])) <= set(event.before[host].offered):
                assert "not_deployed" not in event.codes(host), f"{host} has all of its versions, and got not_deployed"

    def _check_default(self, event, host):
        before, after = event.before[host], event.after[host]
        if event.playbook == "rollback" and before.former_default is not None and not event.is_unfinished:
            assert after.running == before.previous_default, f"{host} has not returned to its former default"
        if before.running in (None, after.running):
            return
        change = f"{host} went from {before.running} to {after.running}"
        assert event.playbook in ("pytorch", "rollback"), change
        assert after.running, change
        if event.playbook == "pytorch":
            assert after.previous_default == before.running, f"{change}, and its previous deployment is {after.previous_default}"
            assert self._had_canary(event, host), f"{change} without a canary"
        else:
            assert after.previous_default is None, f"{change} in a rollback, which has left a previous deployment"
        if not event.is_killed:
            rows = [row for row in event.run.rows if row["NODE"] == host]
            row = next((row for row in rows if "(default)" in row.get("VERSION", "")), rows[0])
            assert row.get("CHANGE", "").startswith("switched from"), f"{change}, and the table does not say so"
            assert row.get("REASON", "") not in ("", "-"), f"{change}, and the table gives no reason"

    def _had_canary(self, event, host):
        """One node of the kind has tested the digest before another pulled or tested it, and before any node switched."""
        kind, digest = self._hosts(self.vendors[host]), DIGESTS[event.after[host].running]
        calls = []
        for each in event.run.executions:
            arguments = {name: each.arguments.get(name) for name in ("digest", "deployment", "versions")}
            if each.host in kind and each.module in ("image_pull", "image_verify", "image_activate") and digest in json.dumps(arguments):
                calls.append(each)
        first_test = next((index for index, each in enumerate(calls) if each.module == "image_verify"), len(calls))
        early = calls[: first_test + 1]
        was_chosen = any("canar" in name for name, printed in event.run.tasks if "ok: " in printed)
        return was_chosen and len({each.host for each in early}) == 1 and all(each.module != "image_activate" for each in early)

    def _check_warning(self, event, host):
        if not self._is_deployed(event, host):
            return
        vendor = self.vendors[host]
        for name in self.settings.offered(vendor):
            if all(pin.digest_for(host) != pin.current for pin in self.pins[self.settings.versions[name].identity, vendor]):
                assert "node_held" in event.codes(host), f"{host} is held in the version {name!r}, without a warning"
