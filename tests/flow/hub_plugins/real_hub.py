"""Lets the hub's real code answer for its modules, in a folder of the test's. It can import and clean up, but not build."""

from ansible.plugins.callback import CallbackBase
from ansible_collections.torchyard.cluster.plugins.module_utils._hub import contents, package_store
from flow import execution


def hub_info(call):
    return contents.read(call.params["hub"])


def hub_files(call):
    return contents.write(call.check, *(call.params[key] for key in ("hub", "cluster", "files", "remove")))


def hub_packages(call):
    return package_store.expect(call.check, *(call.params[key] for key in ("hub", "cluster", "packages")))


execution.STUBS.update(_hub_info=hub_info, _hub_files=hub_files, _hub_packages=hub_packages)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "real_hub"
    CALLBACK_NEEDS_ENABLED = False
