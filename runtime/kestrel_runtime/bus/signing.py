"""What is signed, and whether a signature is good. Anyone can check one: it is Ed25519 over UTF-8 text."""

import json
from collections.abc import Iterable, Mapping

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from kestrel_runtime.spec import Signature


def message(act: str, terms: str) -> str:
    return f"kestrel {act}\n{terms}"


def owners_message(deck: str, revision: int, owners: Mapping[str, str], approvers: int) -> str:
    terms = {"deck": deck, "revision": revision, "owners": dict(owners), "approvers": approvers}
    return message("owners", json.dumps(terms, sort_keys=True))


def is_good(signature: Signature, text: str) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signature.key))
        key.verify(bytes.fromhex(signature.value), text.encode())
    except (InvalidSignature, ValueError):
        return False
    return True


def signers(signatures: Iterable[Signature], text: str, owners: Mapping[str, str]) -> set[str]:
    return {each.owner for each in signatures if owners.get(each.owner) == each.key and is_good(each, text)}


def act_message(run: str, signed: int, text: str) -> str:
    """`signed` counts the run's signed acts so far, so that none can be used twice."""
    return message("act", f"{run} {signed}\n{text}")
