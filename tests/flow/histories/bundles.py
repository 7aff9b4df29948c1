"""Writes bundle folders as docs/reference/formats.md describes them. Their blobs are the fake world's texts."""

import json

from flow import world


def write_bundle(folder, numbers, versions):
    """numbers has the release of each image's name, and versions the names that each version uses."""
    upstream, files, images = world.World(), {}, []
    for name, number in numbers.items():
        upstream.publish(name, number)
        image = upstream.upstream[name][0]["platforms"][world.PLATFORM]
        images.append(
            {"name": name, "platform": world.PLATFORM, "donors": [], **{key: image[key] for key in ("digest", "config", "layers")}}
        )
        for text in world.image_texts(name, number):
            files[f"blobs/{world.digest(text).replace(':', '/')}"] = text

    documents = {
        "bundle.json": {"format": 2, "images": images, "registry_image": None, "versions": versions},
        "lock.json": {"format": 2, "images": {name: entries[0] for name, entries in upstream.upstream.items()}},
        "index.json": {"schemaVersion": 2, "manifests": [{"digest": image["digest"]} for image in images]},
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
    }
    files.update({name: json.dumps(document) for name, document in documents.items()})
    files["SHA256SUMS"] = "".join(f"{world.checksum(text)}  {name}\n" for name, text in files.items())
    (folder / "blobs/sha256").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
