"""Owners' keys: Ed25519, each kept under a passphrase."""

import json
import os
import re
import unicodedata
from pathlib import Path

from attrs import field, frozen
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from kestrel.user.dirs import home, write_private
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.spec import Signature

SHORTEST = 12
COST = 2**17
"""scrypt's: 128 MB for each guess, since an agent on this machine may be able to read the file."""
NAME = re.compile(r"[a-z][a-z0-9_-]{0,31}")


@frozen
class Key:
    owner: str
    _private: Ed25519PrivateKey = field(repr=False)

    @property
    def public(self) -> str:
        return self._private.public_key().public_bytes_raw().hex()

    def sign(self, text: str) -> Signature:
        return Signature(self.owner, self.public, self._private.sign(text.encode()).hex())


def path(name: str) -> Path:
    if not NAME.fullmatch(name):
        raise KestrelError("bad_value", "an owner's name is lower-case letters, digits and dashes", "Use up to 32.")
    return home("CONFIG") / "owners" / f"{name}.json"


def here() -> dict[str, str]:
    """The public keys of those who can sign on this machine."""
    return {each.stem: _read(each.stem)["public"] for each in sorted(path("any").parent.glob("*.json"))}


def create(name: str, passphrase: str) -> Key:
    if len(passphrase) < SHORTEST:
        raise KestrelError("weak_passphrase", f"a passphrase has at least {SHORTEST} characters", "Use several words.")
    if path(name).exists():
        raise KestrelError("file_exists", f"{name} has a key already", "Choose another name.")
    private, salt, nonce = Ed25519PrivateKey.generate(), os.urandom(16), os.urandom(12)
    sealed, key = _cipher(passphrase, salt, COST).encrypt(nonce, private.private_bytes_raw(), None), Key(name, private)
    kept = {"public": key.public, "cost": str(COST), "salt": salt.hex(), "nonce": nonce.hex(), "sealed": sealed.hex()}
    write_private(path(name), json.dumps({"format": "1", **kept}))
    return key


def unlock(name: str, passphrase: str) -> Key:
    kept = _read(name)
    try:
        salt, nonce, sealed = (bytes.fromhex(kept[each]) for each in ("salt", "nonce", "sealed"))
        private = _cipher(passphrase, salt, min(int(kept["cost"]), 2**20)).decrypt(nonce, sealed, None)
    except (InvalidTag, ValueError):
        raise KestrelError("wrong_passphrase", f"that is not {name}'s passphrase", "Nothing was signed.") from None
    return Key(name, Ed25519PrivateKey.from_private_bytes(private))


def _read(name: str) -> dict[str, str]:
    try:
        kept = json.loads(path(name).read_bytes())
        return {each: str(kept[each]) for each in ("public", "cost", "salt", "nonce", "sealed")}
    except FileNotFoundError:
        hint = "`kestrel owner list` shows who has."
        raise KestrelError("no_key", f"{name} has no key on this machine", hint) from None
    except (ValueError, KeyError, TypeError):
        raise KestrelError("bad_key", f"{path(name)} is damaged", "Restore it from a copy.") from None


def _cipher(passphrase: str, salt: bytes, cost: int) -> ChaCha20Poly1305:
    typed = unicodedata.normalize("NFKC", passphrase).encode(errors="replace")  # a phone may compose accents otherwise
    return ChaCha20Poly1305(Scrypt(salt, 32, cost, 8, 1).derive(typed))
