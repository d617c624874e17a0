"""Saves OIDC tokens into the kubeconfig. Every other byte of the file stays, comments included."""

import errno
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from kueuebench.kube.kubeconfig import Entry, Loader
from kueuebench.kube.stanzas import User

LOCK_WAIT_SECONDS = 30
_FIELD = "auth-provider.config.refresh-token"


@contextmanager
def locked(user: Entry[User]) -> Iterator[None]:
    """Holds the lock file that kubectl takes to change a kubeconfig."""
    lock, give_up = Path(f"{user.file}.lock"), time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            lock.touch(exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > give_up:
                raise user.error(_FIELD, f"{lock} is in the way; remove it if no other program is running") from None
            time.sleep(0.05)
        except OSError as error:
            raise user.error(
                _FIELD, f"a new one could not be saved, as {lock} cannot be made ({error.strerror}); allow that"
            ) from None
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _pairs(mapping: Any) -> dict[str, tuple[Any, Any]]:
    return {key.value: (key, value) for key, value in mapping.value}


def _with_token(text: str, user_name: str, field: str, token: str) -> str:
    users = _pairs(next(yaml.compose_all(text, Loader)))["users"][1]
    config = next(item for item in users.value if _pairs(item)["name"][1].value == user_name)
    for step in ("user", "auth-provider", "config"):
        config = _pairs(config)[step][1]
    pairs = _pairs(config)
    if field in pairs:
        key, value = pairs[field]
        # The span of a folded value takes in the line breaks after it.
        end = len(text[: value.end_mark.index].rstrip())
        return f"{text[: key.end_mark.index]}: {json.dumps(token)}{text[end:]}"
    place = pairs["refresh-token"][0].start_mark
    newline = "\r\n" if "\r\n" in text else "\n"
    separator = ", " if config.flow_style else newline + " " * place.column
    return f"{text[: place.index]}{json.dumps(field)}: {json.dumps(token)}{separator}{text[place.index :]}"


def _edited(user: Entry[User], tokens: dict[str, str]) -> bytes:
    """The file's new content, which is parsed again to prove that only the tokens differ."""
    try:
        original = user.file.read_bytes().decode()
        text = original.removeprefix("\ufeff")
        byte_order_mark = original.removesuffix(text)
        expected = next(yaml.load_all(text, Loader))
        entry = next(item for item in expected["users"] if str(item["name"]) == user.name)
        entry["user"]["auth-provider"]["config"].update(tokens)
        for field, token in tokens.items():
            text = _with_token(text, user.name, field, token)
        if next(yaml.load_all(text, Loader)) == expected:
            return (byte_order_mark + text).encode()
    except (yaml.YAMLError, UnicodeDecodeError, KeyError, StopIteration):
        pass
    raise user.error(
        _FIELD, "a new one cannot be saved in this file; save it as UTF-8, with no YAML aliases in this user"
    )


def check_writable(user: Entry[User]) -> None:
    """Asked before a refresh token is spent, as the issuer may accept each only once."""
    file = user.file.resolve()
    if not (file.is_file() and os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)):
        raise user.error(_FIELD, f"a new one could not be saved; make {file} and its folder writable")
    _edited(user, {"id-token": "trial", "refresh-token": "trial"})


def save(user: Entry[User], tokens: dict[str, str]) -> None:
    """The file is replaced in one step, so that no crash or full disk leaves half of it. A link to it stays a link."""
    file = user.file.resolve()
    try:
        content = _edited(user, tokens)
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{file.name}-") as folder:
            draft = Path(folder, file.name)
            with draft.open("wb") as output:
                output.write(content)
                output.flush()
                os.fsync(output.fileno())
            shutil.copymode(file, draft)
            # Under sudo, the file must stay its owner's.
            if draft.stat().st_uid != (owner := file.stat()).st_uid:
                with suppress(PermissionError):
                    os.chown(draft, owner.st_uid, owner.st_gid)
            try:
                draft.replace(file)
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                # A file that is mounted into a container by itself can only be written in place.
                file.write_bytes(content)
    except OSError as error:
        raise user.error(
            _FIELD, f"the new one cannot be saved ({error.strerror}); fix that, and log in again"
        ) from None
