"""A cluster's versions, as its admins edit them."""

from dataclasses import dataclass, field

from flow.harness import CPU_IMAGE, GPU_IMAGE

# The histories call an image by a short name, and its digests "cpu#1", "cpu#2" and so on. A node's usual image is called as its vendor.
IMAGES = {
    "cpu": CPU_IMAGE,
    "nvidia": GPU_IMAGE,
    "old-cpu": "docker.io/pytorch/pytorch:1.13",
    "old-nvidia": "nvcr.io/nvidia/pytorch:24.01-py3",
}
VENDORS = ("cpu", "nvidia")
UNNAMED = ""


def vendor_of(image):
    return image.removeprefix("old-")


@dataclass
class Version:
    identity: int  # stays the same whatever it is called
    images: tuple = ()  # none, for each node's usual image


@dataclass
class Settings:
    versions: dict = field(default_factory=lambda: {UNNAMED: Version(0)})  # The unnamed one is here only while it is the default.
    default: str = UNNAMED
    removed: dict = field(default_factory=dict)
    identities: dict = field(default_factory=lambda: {UNNAMED: 0})  # every name so far -> the version that had it last

    def add(self, name, images=()):
        self.identities[name] = len(self.identities)
        self.versions[name] = Version(self.identities[name], tuple(images))

    def remove(self, name):
        self.removed[name] = self.versions.pop(name)

    def bring_back(self, name):
        self.versions[name] = self.removed.pop(name)

    def rename(self, name, to):
        """Naming and un-naming the default are renames too."""
        self.identities[to] = self.versions[name].identity
        self.versions = {to if each == name else each: version for each, version in self.versions.items()}
        if self.default == name:
            self.default = to

    def narrow(self, name, image):
        self.versions[name].images = (image,)

    def reorder(self):
        self.versions = dict(reversed(self.versions.items()))

    def make_default(self, name):
        self.default = name
        self.versions.pop(UNNAMED, None)

    def image_of(self, name, vendor):
        """Return the image that a version has on a vendor's nodes, or None if it is not for them."""
        images = self.versions[name].images
        usual = vendor if name == self.default or not images else None
        return next((image for image in images if vendor_of(image) == vendor), usual)

    def offered(self, vendor):
        """Return the image of each version that a vendor's nodes are to have."""
        return {name: self.image_of(name, vendor) for name in self.versions if self.image_of(name, vendor)}

    def variables(self):
        versions = {
            name: {"images": {vendor_of(image): IMAGES[image] for image in version.images}} if version.images else {}
            for name, version in self.versions.items()
            if name != UNNAMED
        }
        return {"pytorch_versions": versions, **({"pytorch_default_version": self.default} if self.default else {})}
