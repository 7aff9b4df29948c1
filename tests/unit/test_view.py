"""The rule for the host's folders, on made-up hosts. tests/cluster/launcher/test_view.py has the real engines."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab.cache import CHECKOUT

from plugins.module_utils._engines.base import Container, Mount
from plugins.module_utils._engines.known import engine_of
from plugins.module_utils._launcher import sudo
from plugins.module_utils._node import image_folders, view
from plugins.module_utils._system import looking, mount_table, probing
from plugins.module_utils._system.caller import Caller
from plugins.module_utils._system.looking import Found, is_within
from unit.builders import ENGINES, deployment, facts

HOST = ["/tmp", "/var/tmp", "/var/lib/docker", "/var/lib/jenkins", "/var/scratch", "/run/munge", "/etc/ssh", "/usr/lib", "/usr/home/bo"]
HOST += ["/home/me/run", "/home/user/data", "/opt/conda/bin", "/opt/apps", "/lustre/me/run", "/library", "/mnt/sets", "/dev/shm/job"]
USUAL = {"/home", "/library", "/lustre", "/mnt", "/opt/apps", "/scratch", "/tmp", "/usr/home", "/var/scratch", "/var/tmp"}


def host_with(folders, links=None):
    def look(path, with_names):
        real = next((to + path.removeprefix(link) for link, to in (links or {}).items() if is_within(path, link)), path)
        inside = [each for each in (*folders, *(links or {})) if is_within(each, real)]
        names = {each.removeprefix(real).strip("/").partition("/")[0] for each in inside} - {""}
        return Found(real, True, sorted(names) if with_names else []) if inside else None

    return look


def seen(here="/home/me/run", home="/home/me", own=("/opt/conda",), binds=(), by_flags=(), **wish):
    walk = view.Walk(host_with(HOST, {"/scratch": "/lustre"}), own)
    site = [{"source": source, "target": target, "read_only": True} for source, target in binds]
    return view.plan(view.Wish(here, **wish), home, site, by_flags, walk)


@pytest.mark.parametrize(
    ("options", "more", "fewer"),
    [
        ({}, [], []),
        ({"own": ["/opt/conda", "/home/user/mamba"]}, ["/home/me", "/home/user/data"], ["/home"]),
        ({"home": "/var/lib/jenkins"}, ["/var/lib/jenkins"], []),
        ({"here": "/dev/shm/job"}, ["/dev/shm/job"], []),
        ({"needed": ["/run/munge", "/etc/ssh", "/absent"]}, ["/run/munge"], []),
        ({"binds": [("/library", "/mnt/new")]}, ["/mnt/new", "/mnt/sets"], ["/mnt"]),  # No mount point is made in the host's /mnt.
        ({"binds": [("/library", "/mnt/sets"), ("/absent", "/absent")]}, ["/mnt/sets"], []),
        ({"by_flags": ["/tmp", "/lustre"]}, [], ["/tmp", "/lustre"]),  # Docker refuses two mounts at one place.
        ({"is_contained": True, "binds": [("/library", "/data")]}, ["/home/me/run", "/data"], USUAL),
    ],
)
def test_which_folders_are_shown(options, more, fewer):
    targets = [mount.target for mount in seen(**options).mounts]
    assert sorted(targets) == sorted(USUAL - set(fewer) | set(more))


def test_a_link_at_the_top_shows_what_it_leads_to():
    assert Mount("/lustre", "/scratch", False) in seen().mounts


@pytest.mark.parametrize("here", ["/", "/etc/ssh", "/opt", "/opt/conda/bin", "/mnt/sets"])
def test_a_working_directory_that_cannot_have_its_own_name_is_the_workspace(here):
    found = seen(here, binds=[("/library", "/mnt/sets")])
    assert (found.workdir, Mount(here, "/workspace", False) in found.mounts) == ("/workspace", True)


def test_the_working_directory_stays_read_only_where_the_site_says_so_and_is_the_home_if_that_is_kept_out():
    found = seen("/lustre/me/run", binds=[("/lustre/me", "/lustre/me")])
    assert (found.workdir, view.holder_of(found.workdir, found.mounts).read_only) == ("/lustre/me/run", True)
    assert (seen().home, seen(is_contained=True).home) == ("/home/me", "/home/me/run")


paths = st.lists(st.sampled_from(["opt", "usr", "home", "var", "lib", "etc", "a", "b"]), min_size=1, max_size=4).map(
    lambda parts: "/" + "/".join(parts)
)


@given(st.lists(paths, min_size=1, max_size=12), st.lists(paths, max_size=4), st.booleans(), st.data())
def test_nothing_of_the_image_is_hidden_and_the_working_directory_is_always_the_hosts(folders, own, is_contained, data):
    here, home = data.draw(st.sampled_from(folders)), data.draw(st.sampled_from(folders))
    found = view.plan(view.Wish(here, is_contained=is_contained), home, [], [], view.Walk(host_with(folders), own))
    targets = [mount.target for mount in found.mounts]
    kept = [*own, "/etc", "/lib", "/usr/lib"]
    assert not [target for target in targets for folder in kept if is_within(folder, target) or is_within(target, folder)]
    assert len(targets) == len(set(targets))
    holder = view.holder_of(found.workdir, found.mounts)
    assert holder.source + found.workdir.removeprefix(holder.target) == here


@pytest.mark.parametrize(
    ("engine", "flags", "expected"),
    [
        ("docker", ["-v", "/a:/b:ro", "-v/c:/d/", "--volume=/e", "--tmpfs", "/tmp:size=1g", "--ulimit=x"], ["/b", "/d", "/e", "/tmp"]),
        ("podman", ["--mount", "type=bind,src=/a,dst=/b", "--mount=target=/c,type=tmpfs", "--volumes-from=x"], ["/b", "/c"]),
        ("apptainer", ["--userns", "-B", "/sets:/projects/sets:ro,/x", "--bind=/y::ro"], ["/cfs", "/b", "/projects/sets", "/x", "/y"]),
    ],
)
def test_the_mounts_in_a_sites_own_flags_are_known(engine, flags, expected):
    assert engine_of(ENGINES[engine]).mounted_by_site({"engine_args": flags}, {"APPTAINER_BIND": "/cfs,/a:/b"}) == expected


@given(st.lists(st.text(max_size=12), max_size=6), st.text(max_size=80))
def test_no_flag_and_no_mount_table_makes_a_parser_fail(flags, table):
    for name in ("docker", "apptainer"):
        assert all(target.startswith("/") for target in engine_of(ENGINES[name]).mounted_by_site({"engine_args": flags}, {}))
    assert mount_table.holder_of("/a", mount_table.parse(table)).point is not None


def test_a_folder_follows_the_hosts_mounts_only_where_those_propagate():
    table = mount_table.parse(
        "1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n2 1 0:5 / /my\\040data rw - nfs s:/ rw\n3 1 8:1 /jobs/7 /tmp rw master:1 - ext4 x rw"
    )
    assert [mount_table.holder_of(path, table)[1:] for path in ("/home", "/my data/a", "/tmp")] == [
        ("/", True),
        ("/", False),
        ("/jobs/7", True),
    ]


def test_a_path_that_gives_no_answer_is_given_up_and_the_others_are_still_seen(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "never")
    find = looking._find
    monkeypatch.setattr(looking, "PATIENCE", 1)
    monkeypatch.setattr(looking, "_find", lambda path, names: (tmp_path / "never").read_text() if "dead" in path else find(path, names))
    with looking.looker(Caller.current({})) as looker:
        assert [looker.look(path) for path in ("/dead", "/dead/below", "/absent")] == [None] * 3
        assert (looker.look(str(tmp_path), with_names=True).names, looker.silent) == (["never"], ["/dead"])


def test_an_image_names_the_folders_that_it_runs_from(tmp_path):
    env = {"PATH": f"{tmp_path}:/absent/bin:/opt/awaited/bin:", "LD_LIBRARY_PATH": "relative"}
    script = CHECKOUT / "roles/pytorch/files/own_folders.py"
    [answer] = probing.parse(subprocess.run([sys.executable, script], env=env, capture_output=True, text=True, check=True).stdout)
    assert {str(tmp_path), "/opt/awaited", sys.prefix, sys.base_prefix} <= set(answer["own"])
    assert not {"/absent/bin", "relative", str(script.parent), "/tmp"} & set(answer["own"])


def test_an_image_is_asked_once_and_an_answer_that_others_could_have_written_does_not_count(tree):
    active, who = deployment(facts(tree)), Caller.current({})
    answer = 'echo \'TORCHYARD-RESULT {"own": ["/venv", "/"], "writable": ["/compat"]}\''
    script = f"""#!/bin/sh\ncase "$*" in *inspect*) echo '["/app/start", "-c"]';; *) echo >>{tree.root}/asked; {answer};; esac\n"""
    active["engine"] = {**active["engine"], "path": str(tree.write("bin/nerdctl", script, 0o755))}
    assert [image_folders.of(active, who, "/s") for _start in range(2)] == [(["/venv", "/app"], ["/compat"])] * 2
    assert (tree.root / "asked").read_text() == "\n"
    os.chmod(image_folders.ROOTS_ANSWERS, 0o777)
    image_folders.of(active, who, "/s")
    assert (tree.root / "asked").read_text() == "\n\n"


def test_under_sudo_no_variable_of_the_callers_has_its_name_outside_the_command():
    who = Caller(1000, 1000, (), "ada", "/home/ada", {"DOCKER_HOST": "x", "KEY": "secret", "NOT_PASSED": "1"})
    container = Container("image", [], env={"DOCKER_HOST": None, "KEY": None, "UNSET": None, "LD_PRELOAD": "/tmp/x.so"})
    passed = sudo.shield(container, who)
    assert all(name.startswith("TORCHYARD_") for name in (*passed, *container.env))
    assert "secret" not in container.env.values()
    given_ones = {name: value for name, value in container.env.items() if value and "LD_" not in name}
    argv = [sys.executable, "-IS", CHECKOUT / "roles/pytorch/files/init.py", "sh", "-c", "echo $DOCKER_HOST $KEY $NOT_PASSED"]
    done = subprocess.run(argv, env={"PATH": "/usr/bin:/bin", **passed, **given_ones}, capture_output=True, text=True, check=True)
    assert done.stdout == "x secret\n"
