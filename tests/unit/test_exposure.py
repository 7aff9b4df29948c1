"""A secret in a setting that every user could then read is refused, and the message names the safe way."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._problems import Failure
from plugins.plugin_utils._settings.specs import SPECS
from unit.builders import reader
from unit.modules import failure, pull_app

SECRET = "hunter2"
FLAGS = [
    [f"--env=HF_TOKEN={SECRET}"],
    ["-e", f"WANDB_API_KEY={SECRET}"],
    [f"-eDB_PASSWORD={SECRET}"],
    ["--env", f"A=1,hf_token={SECRET},B=2"],
    [f"--env=AWS_SECRET_ACCESS_KEY=/{SECRET}"],
    [f"--env=PGPASSWORD='{SECRET} x'"],
    [f"--env=HF_TOKEN_2={SECRET}"],
    [f"--env=https_proxy=http://me:{SECRET}@proxy:3128"],
    [f"--env=ANYTHING=hf_{SECRET * 5}"],
    [f"--creds=me:{SECRET}"],
    ["--docker-password", SECRET],
]
URLS = [
    f"https://me:{SECRET}@host/a",
    f"https://{SECRET}@host/a",
    f"https://{SECRET}:@host/a",
    f"https://me:a/b#{SECRET}@host/a",
    f"git+ssh://me:{SECRET}@host/a.git",
    f"https://host/t/ab-{SECRET * 3}/channel",
    f"https://host/a.whl?private_token={SECRET}",
    f"https://host/a.whl?X-Amz-Date=1&X-Amz-Signature={SECRET}",
    f"https://host/a.whl?sv=1&sig={SECRET}",
]
OF_URLS = {
    "env_packages": lambda url: ["scipy", f"own @ {url}"],
    "conda_channels": lambda url: ["conda-forge", url],
    "pip_index": str,
    "torch_index": str,
    "site_image": lambda url: {"pip": [f"own @ {url}"]},
}


def refusal(**values):
    with pytest.raises(Failure, match="every user") as caught:
        reader(**values).check_all()
        reader(**values).versions()
    assert SECRET not in str(caught.value.problem)
    return f"{caught.value}. {caught.value.problem['remedy']}"


@pytest.mark.parametrize("flags", FLAGS)
def test_a_secret_among_arguments_is_refused(flags):
    for name, way in (
        ("engine_args", "pytorch-run -e NAME"),
        ("apptainer_args", "pytorch-run -e NAME"),
        ("apptainer_build_args", "--bind"),
    ):
        message = refusal(**{name: flags})
        assert (message.startswith(f"pytorch_{name} "), way in message) == (True, True)
    assert refusal(versions={"new": {"engine_args": flags}}).startswith("pytorch_versions.new.engine_args ")


@pytest.mark.parametrize("url", URLS)
@pytest.mark.parametrize("name", OF_URLS)
def test_a_secret_in_a_source_is_refused(name, url):
    assert ".netrc" in refusal(**{name: OF_URLS[name](url)})
    assert refusal(versions={"new": {name: OF_URLS[name](url)}}).startswith(f"pytorch_versions.new.{name}")


@pytest.mark.parametrize(
    "values",
    [
        {"job": {"slurm_lines": [f"--export=ALL,HF_TOKEN={SECRET}"]}},
        {"job": {"gridengine_lines": f"#$ -v HF_TOKEN={SECRET}"}},
        {"slurm_args": f"--account=a --export=HF_TOKEN={SECRET}"},
        {"site_image": {"conda": f"https://me:{SECRET}@host/channel::own"}},
    ],
)
def test_a_secret_in_a_job_or_a_conda_package_is_refused(values):
    assert refusal(**values).startswith(f"pytorch_{next(iter(values))}")


def test_a_definition_is_kept_in_its_image_and_may_hold_no_login(tmp_path):
    path, start = tmp_path / "a.def", "Bootstrap: docker\nFrom: a/b\n%post\n GPG_KEY=F42ED6FB\n"
    path.write_text(f"{start} git clone https://$USER:$(cat /secret)@host/a\n curl https://host/?token=${{TOKEN}}\n")
    assert reader(site_image={"definition": str(path)}).value("site_image").base == "docker.io/a/b:latest"
    path.write_text(f"{start} pip install git+https://me:{SECRET}@host/a\n")
    assert refusal(site_image={"definition": str(path)}).startswith(f"{path}, line 5 ")


def test_every_setting_that_takes_a_login_in_a_url_is_known_to_keep_it_from_users():
    def accepts(name):
        url = f"https://me:{SECRET}@host"
        try:
            reader(**{name: [url] if SPECS[name]["type"] == "list" else url}).value(name)
        except Failure:
            return False
        return True

    # Each is a path or a name that must exist, the admin's own words for users, or passed on as a secret.
    paths = {"bundle", "bundle_request", "state_dir", "report_dir", "apptainer_program", "conda_program", "containerd_address"}
    names = {"builder", "replica", "verify_user", "network_address", "containerd_namespace", "update", "rollback_versions", "no_proxy"}
    of_step_roles = {"mirror_images", "pull_image", "pull_digest", "verify_image"}
    assert set(filter(accepts, SPECS)) - paths - names - of_step_roles == {"site_notes", "proxy"}


HARMLESS_FLAGS = [
    "--ulimit=memlock=-1", "--env=HF_TOKEN", "-e", "WANDB_API_KEY", "--env-file=/etc/site/tokens", "--env=HF_TOKEN_PATH=/run/hf",
    "--env=TOKENIZERS_PARALLELISM=false", "--env=MAX_TOKENS=4096", "--env=NCCL_IB_PKEY=0x7fff", "--env=HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
    "--env=GOOGLE_APPLICATION_CREDENTIALS=/etc/site/gcp.json", "--env=SSH_AUTH_SOCK=/run/agent", "--secret=hf,type=env,target=HF_TOKEN",
    "--secret", "hf", "--passwd=false", "--passwd", "--authfile=/etc/auth.json", "--label=key=value", "--env=HF_TOKEN=", "--env=PWD=/x",
    "--env=https_proxy=http://proxy:3128", "--env=MAIL=me@host", "--env=BYPASS=all", "--mount=type=bind,src=/t/0123456789abcdef0,dst=/t",
    "--env=A=https://host,B=me@host", "--passphrase", "--nv",
]  # fmt: skip
HARMLESS_PACKAGES = [
    "own @ git+http://[::1]:80/a.git@v1", "own @ oras://base:1@sha256:0123",
    "tiktoken==0.7.0", "google-auth==2.29", "secret=1.0", "own @ git+ssh://git@host/a.git@v1", "own @ git+https://host:8443/a.git@v1",
    "own @ https://host/own-1.0-py3-none-any.whl#sha256=0123", "own @ https://host/get?id=7", "own @ file:///wheels/t/own.whl",
]  # fmt: skip


def test_what_only_looks_like_a_secret_is_accepted():
    values = {"engine_args": HARMLESS_FLAGS, "env_packages": HARMLESS_PACKAGES, "pip_index": "https://host:8443/simple"}
    assert {name: reader(**values).value(name) for name in values} == values


@given(
    st.lists(st.sampled_from(HARMLESS_FLAGS), max_size=3),
    st.sampled_from(["--env=HF_TOKEN={}", "--env=X_PASSWORD={}", "--env=URL=https://me:{}@host/"]),
    st.text(st.characters(min_codepoint=33, max_codepoint=126), max_size=20),
)
def test_any_password_is_found_among_any_other_arguments(others, form, more):
    assert "engine_args" in refusal(engine_args=[*others, form.format(SECRET + more), *others])


@pytest.mark.parametrize("module", ["image_verify", "image_activate"])
def test_the_modules_refuse_it_too_and_store_nothing(run, world, tree, module):
    pull_app(run, world)
    result = run(module, name="lab/app:1", engine_args=[f"--env=HF_TOKEN={SECRET}"])
    assert (failure(result), "every user" in result["msg"], SECRET in result["msg"]) == ("bad_setting", True, False)
    assert not [path for path in tree.root.glob("var/lib/torchyard/*.json") if SECRET in path.read_text()]
