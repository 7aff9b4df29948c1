"""What may become of one version's pin for one vendor, and of the nodes that follow it.

Nobody sees a pin, and the rule sometimes leaves a choice. So each function takes a state that the pin may have been in, and yields
every state that it may be in after a run and that explains what the nodes did. If there is none, the run has broken the rule.
"""

import itertools
from dataclasses import dataclass, replace

RECORD = "the record"


@dataclass(frozen=True)
class Hold:
    host: str
    digest: str
    keepers: frozenset  # the record and the admins that know of it, if the node forgets it


@dataclass(frozen=True)
class Pin:
    current: str | None = None
    previous: str | None = None
    holds: frozenset = frozenset()
    unsaved: tuple | None = None  # current and previous as a killed run wanted them, which it may have left in its checkout alone

    def moved(self, current, previous):
        """Return the pin at another digest. That ends its holds."""
        return Pin(current, previous, self.holds if self.current in (None, current) else frozenset())

    def without(self, hosts):
        return replace(self, holds=frozenset(hold for hold in self.holds if hold.host not in hosts))

    def with_hold(self, hold):
        return replace(self, holds=self.without({hold.host}).holds | {hold})

    def digest_for(self, host):
        return next((hold.digest for hold in self.holds if hold.host == host), self.current)


@dataclass(frozen=True)
class Sight:
    """What one node offered of the version, around one run."""

    host: str
    before: str | None
    after: str | None
    own_previous: str | None
    is_reached: bool
    is_empty: bool  # It had no deployment at all.
    returns_default: bool  # A rollback is to undo a change of its default, to or from this version.
    held_on: frozenset  # the digests on which other versions may hold the node, if it has never had this one


@dataclass(frozen=True)
class Request:
    """What one run asked of the pin."""

    admin: str
    is_declared: bool  # The settings have this version for this vendor.
    is_unfinished: bool
    is_staged: bool
    update_to: str | None
    ends_holds: bool
    starts: frozenset  # the pairs of a digest and the one before that it may start from, if it has none yet


def _subsets(items):
    return [set(chosen) for size in range(len(items) + 1) for chosen in itertools.combinations(items, size)]


def _hold(request, sight):
    return Hold(sight.host, sight.after, frozenset() if request.is_unfinished else frozenset({RECORD, request.admin}))


def _or_unsaved(pin, wanted):
    return [wanted, replace(pin, unsaved=(wanted.current, wanted.previous))] if wanted != pin else [pin]


def before_run(pin, request, sights):
    """A run may find what a killed one has left, and may lack the holds that nobody has kept."""
    empty = {sight.host for sight in sights if sight.is_empty}
    for found in [pin, pin.moved(*pin.unsaved)] if pin.unsaved else [pin]:
        forgotten = {hold.host for hold in found.holds if hold.host in empty and not hold.keepers & {RECORD, request.admin}}
        doubtful = forgotten if request.is_declared else {hold.host for hold in found.holds}
        yield from (found.without(hosts) for hosts in _subsets(doubtful))


def after_idle_run(pin, request, sights):
    """Prune, adopt and an import move nothing. An import pins a name that has no digest yet."""
    if all(sight.after == sight.before for sight in sights):
        yield pin
        if not pin.current:
            yield from (pin.moved(*start) for start in request.starts)


def _wanted_by_deployment(pin, request):
    if not request.is_declared:
        return [pin]
    if request.update_to and request.update_to != pin.current:
        before = {pin.current} if pin.current else {None, *(start for start, _previous in request.starts)} - {request.update_to}
        return [pin.moved(request.update_to, each) for each in before]
    return [pin] if pin.current else [pin.moved(*start) for start in request.starts]


def _follows(pin, request, sight):
    if not sight.is_reached or request.is_staged:
        return sight.after == sight.before
    wanted = pin.digest_for(sight.host) if request.is_declared else None
    return sight.after == wanted or (request.is_unfinished and sight.after == sight.before)


def _with_shared_holds(pin, request, sights):
    """On a node that is held, a new version may start from the held digest, and is then held too."""
    for sight in sights:
        if pin.current and sight.after != pin.current and sight.after in sight.held_on:
            pin = pin.with_hold(_hold(request, sight))
    return pin


def after_deployment(pin, request, sights):
    reached = {sight.host for sight in sights if sight.is_reached}
    states = []
    for wanted in _wanted_by_deployment(pin, request):
        states += _or_unsaved(pin, wanted) if request.is_unfinished else [wanted]
    if not reached or (request.is_staged and not pin.current):
        states.append(pin)

    released = reached if request.update_to or request.ends_holds else set()
    for state in states:
        for hosts in _subsets(released) if request.is_unfinished or request.is_staged else [released]:
            outcome = state.without(hosts) if released else _with_shared_holds(state, request, sights)
            if all(_follows(outcome, request, sight) for sight in sights):
                yield outcome


def _has_returned(pin, given_up, request, sight):
    if not sight.is_reached or not sight.before:
        return sight.after == sight.before or (sight.is_reached and not sight.is_empty and sight.after == pin.digest_for(sight.host))
    if sight.returns_default and sight.after in (None, sight.before):
        return True
    may_stay = sight.before != given_up or request.is_unfinished or not request.is_declared
    return sight.after == pin.digest_for(sight.host) or (may_stay and sight.after == sight.before)


def after_whole_rollback(pin, request, sights):
    states = [pin]
    if pin.previous:
        returned = pin.moved(pin.previous, None)
        may_stay = not request.is_declared or any(sight.returns_default for sight in sights)
        states = (_or_unsaved(pin, returned) if request.is_unfinished else [returned]) + ([pin] if may_stay else [])
    for state in states:
        given_up = pin.current if state.current != pin.current else None
        if all(_has_returned(state, given_up, request, sight) for sight in sights):
            yield state


def _with_one_node_back(pin, request, sight):
    """Return the states in which a rollback of only some nodes may leave the pin, as far as one node goes."""
    stays = sight.after == sight.before
    if not sight.is_reached or not sight.before:
        return [pin] if stays or (sight.is_reached and not sight.is_empty and sight.after == pin.digest_for(sight.host)) else []
    if not sight.after:
        return [pin] if sight.returns_default else []
    if pin.digest_for(sight.host) != pin.current:  # It has gone back already.
        return [pin] if stays else []

    held = pin.with_hold(_hold(request, sight))
    may_be_left_out = request.is_unfinished or sight.returns_default or not request.is_declared
    if sight.after == pin.current:
        return [pin] if not stays or not pin.previous or may_be_left_out else []
    if stays:  # It has missed a change.
        return [held] if sight.after == pin.previous and not may_be_left_out else [held, pin]
    return [held] if sight.after in (pin.previous, sight.own_previous) else []


def after_partial_rollback(pin, request, sights):
    states = [pin]
    for sight in sights:
        states = [each for state in states for each in _with_one_node_back(state, request, sight)]
    return states


def after_loss_of(keeper, pin):
    return replace(pin, holds=frozenset(replace(hold, keepers=hold.keepers - {keeper}) for hold in pin.holds))


def after_total_loss(running, digests):
    """If the pin is not worked out as it was, it is any digest that a node has, or none. Every node that runs another is then held."""
    for current, previous in itertools.product([None, *digests], repeat=2):
        if previous is None or current not in (None, previous):
            holds = {Hold(host, digest, frozenset()) for host, digest in running.items() if digest != current}
            yield Pin(current, previous, frozenset(holds))
