"""`auth-provider: oidc` against a loopback issuer: no refresh token is lost, and nothing else in the file changes."""

import asyncio
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from kueuebench.api.errors import UserError
from kueuebench.kube import token_store
from kueuebench.kube.credentials import Credentials
from tests.issuer import Issuer
from tests.loopback import kubeconfig, write

SERVER = "https://127.0.0.1:1"


@pytest.fixture
def issuer():
    with Issuer() as started:
        yield started


@pytest.fixture
def file(issuer, tmp_path):
    return write(tmp_path / "config", kubeconfig(SERVER, issuer.user()))


def log_in(file):
    async def main():
        return await (await Credentials.load(file)).authorization()

    return asyncio.run(main())


def provider(document):
    return document["users"][-1]["user"]["auth-provider"]["config"]


def saved(file):
    return provider(yaml.safe_load(file.read_bytes().replace(b"\t", b" ")))


def assert_saved(issuer, file, authorization):
    assert [saved(file)["refresh-token"]] == list(issuer.unspent)
    assert authorization == f"Bearer {saved(file)['id-token']}"


@pytest.mark.parametrize("wants_form", [False, True])
def test_an_expired_token_is_refreshed_once(issuer, file, wants_form):
    issuer.wants_form = wants_form
    assert_saved(issuer, file, first := log_in(file))
    assert log_in(file) == first and issuer.refreshes == 1


STYLES = {
    "comments": lambda document: "# Zoë's 🔑\n" + yaml.safe_dump(document).replace("\n", "  # keep\n"),
    "windows": lambda document: "\ufeff" + yaml.safe_dump(document).replace("\n", "\r\n"),
    "json": lambda document: json.dumps(document, indent="\t"),
    "flow": lambda document: yaml.safe_dump(document, default_flow_style=True, width=1),
    "folded": lambda document: yaml.safe_dump(document).replace("-token: ", "-token: >-\n          "),
    "two documents": lambda document: yaml.safe_dump(document) + "---\nnote: keep\n",
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("id_token", ["expired", "absent", "null"])
def test_only_the_tokens_change(issuer, tmp_path, style, id_token):
    document, file = kubeconfig(SERVER, issuer.user()), tmp_path / "config"
    document["users"].insert(0, {"name": "other", "user": {"token": "1e3"}})
    config = provider(document)
    if id_token == "absent":
        del config["id-token"]
    elif id_token == "null":
        config["id-token"] = None
    before = STYLES[style](document).replace(">-\n          null", "")
    file.write_bytes(before.encode())
    config["id-token"] = log_in(file).removeprefix("Bearer ")
    (config["refresh-token"],) = issuer.unspent
    after = file.read_bytes().decode()
    assert next(yaml.safe_load_all(after.replace("\t", " "))) == document and issuer.refreshes == 1
    untouched = [line for line in before.splitlines(keepends=True) if ":" in line and "-token" not in line]
    assert set(untouched) <= set(after.splitlines(keepends=True))
    assert after.count("# keep") == before.count("# keep") and after[0] == before[0]


def test_it_is_saved_in_the_users_own_file_through_a_link_with_its_mode(issuer, tmp_path, monkeypatch):
    document = kubeconfig(SERVER, issuer.user())
    real = write(tmp_path / "dotfiles/users", {"users": document.pop("users")})
    real.chmod(0o640)
    (link := tmp_path / "users").symlink_to(real)
    before = (first := write(tmp_path / "config", document)).read_bytes()
    monkeypatch.setenv("KUBECONFIG", f"{first}{os.pathsep}{link}")
    assert_saved(issuer, real, log_in(None))
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640 and first.read_bytes() == before
    assert {path.name for path in tmp_path.rglob("*")} == {"config", "users", "dotfiles"}


def test_commands_that_start_together_spend_one_token(issuer, file):
    with ThreadPoolExecutor(4) as pool:
        (authorization,) = set(pool.map(log_in, [file] * 4))
    assert_saved(issuer, file, authorization)
    assert issuer.refreshes == 1


def test_a_command_that_is_interrupted_still_saves_the_token(issuer, file):
    spent, interrupted, answer = threading.Event(), threading.Event(), issuer.answer

    def held(request):
        reply = answer(request)
        if request.path == "/token":
            spent.set()
            interrupted.wait(30)
        return reply

    async def main():
        loading = asyncio.create_task(Credentials.load(file))
        await asyncio.to_thread(spent.wait, 30)
        loading.cancel()
        await asyncio.wait([loading])
        interrupted.set()
        return loading.cancelled()

    issuer.answer = held
    assert asyncio.run(main())
    assert [saved(file)["refresh-token"]] == list(issuer.unspent) and issuer.refreshes == 1


def test_a_refresh_token_that_comes_without_an_id_token_is_saved(issuer, file):
    answer = issuer.answer
    issuer.answer = lambda request: (200, answer(request)[1] | {"id_token": None})
    with pytest.raises(UserError, match="id-token: the issuer sent no new one"):
        log_in(file)
    assert [saved(file)["refresh-token"]] == list(issuer.unspent) and issuer.refreshes == 1


@pytest.mark.parametrize(
    ("obstacle", "message"),
    [("read-only", "make .* writable"), ("lock", r"config\.lock is in the way"), ("utf-16", "save it as UTF-8")],
)
def test_a_token_is_not_spent_if_the_next_could_not_be_saved(issuer, file, monkeypatch, obstacle, message):
    if obstacle == "read-only":
        # No mode stops root, as whom the tests may run.
        monkeypatch.setattr(os, "access", lambda path, mode: False)
    elif obstacle == "lock":
        monkeypatch.setattr(token_store, "LOCK_WAIT_SECONDS", 0)
        file.with_suffix(".lock").touch()
    else:
        file.write_text(file.read_text(), "utf-16")
    before = file.read_bytes()
    with pytest.raises(UserError, match=f"refresh-token: .*{message}"):
        log_in(file)
    assert not issuer.requests and file.read_bytes() == before
    assert file.with_suffix(".lock").exists() == (obstacle == "lock")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"refresh-token": "old"}, r"refresh-token: .* refused it \(the token is spent\); log in again"),
        ({"refresh-token": ""}, "refresh-token: it is missing"),
        ({"client-secret": "wrong"}, "invalid_client"),
        ({"id-token": "opaque"}, "id-token: this is not a JWT"),
        ({"idp-certificate-authority-data": ""}, "idp-certificate-authority: the issuer is not trusted"),
        ({"idp-issuer-url": "issuer"}, "idp-issuer-url: no answer from issuer"),
    ],
)
def test_a_failed_refresh_names_the_field_and_changes_nothing(file, change, message):
    document = yaml.safe_load(file.read_text())
    provider(document).update(change)
    before = write(file, document).read_bytes()
    with pytest.raises(UserError, match=message):
        log_in(file)
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == before
