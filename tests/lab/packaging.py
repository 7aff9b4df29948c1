"""The working tree, uncommitted changes included, in the forms in which users get it."""

import shutil

from .cache import CHECKOUT, sh


def copy_tree(destination):
    listed = sh("git", "-c", "safe.directory=*", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in filter(None, listed.split("\0")):
        if (CHECKOUT / name).is_symlink() or (CHECKOUT / name).exists():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, destination / name, follow_symlinks=False)
    return destination


def commit_copy(destination):
    copy_tree(destination)
    for words in (["init"], ["add", "."], ["-c", "user.name=lab", "-c", "user.email=lab@localhost", "commit", "--message=Copy"]):
        sh("git", *words, cwd=destination)
    return destination


def build_tarball(folder):
    sh("ansible-galaxy", "collection", "build", "--output-path", folder, CHECKOUT)
    return next(folder.glob("torchyard-cluster-*.tar.gz"))
