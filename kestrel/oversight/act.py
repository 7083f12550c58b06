"""An owner's acts on a running Pod, signed where it is live."""

import time
from collections.abc import Callable

from attrs import evolve

from kestrel.oversight import host, running_pods
from kestrel.user.owners import Key
from kestrel_actors.door import protocol as r
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.bus import signing
from kestrel_runtime.oversight.close_progress import WAITING
from kestrel_runtime.oversight.input_box import Act, interpret

SENT_WITHIN, LOOK_EVERY = 12.0, 0.25

Confirm = Callable[[tuple[str, ...], r.Signing | None], Key | None]


def act(name: str | None, text: str, book: str | None, confirm: Confirm) -> r.Response:
    """`confirm` is called only if the act can add risk."""
    address = running_pods.find(name)
    if not (model := _ask(address, r.Oversee()).oversight):
        raise KestrelError("refused", "the Pod could not describe itself", "Try again.")
    books = [each.name for each in model.books]
    meant = interpret(text, (), books, book or (books[0] if len(books) == 1 else "")) if text.strip() else None
    if not isinstance(meant, Act):
        raise KestrelError("not_an_act", "that is not an act", "Try PAUSE, FLATTEN, DISARM p, CLOSE p or WITHDRAW 1R.")
    weighed = _ask(address, r.Weigh(meant.text))
    key = confirm(weighed.text, weighed.signing) if weighed.text else None
    return _followed(address, _ask(address, _signed(r.Do(meant.text, weighed.text), weighed.signing, key)))


def _followed(address: running_pods.Address, done: r.Response) -> r.Response:
    """Wait until each close has reached the broker, or cannot. It may be rejected just after it is accepted."""
    deadline, settled = time.monotonic() + SENT_WITHIN, 0
    while done.closes and settled < 2 and time.monotonic() < deadline:
        time.sleep(LOOK_EVERY)
        done = evolve(done, progress=_ask(address, r.Follow(done.closes)).progress)
        settled = 0 if any(each.state == WAITING for each in done.progress) else settled + 1
    return done


def signing_with(link: r.Link, key: Key) -> r.Link:
    """For a cockpit. It signs only what its owner was shown and has confirmed."""

    async def signer(request: r.Request) -> r.Response:
        if isinstance(request, r.Do) and request.weighed:
            request = _signed(request, (await link(r.Weigh(request.text))).signing, key)
        return await link(request)

    return signer


def owner_of(name: str | None) -> r.Signing | None:
    return _ask(running_pods.find(name), r.Weigh("PAUSE")).signing


def _signed(do: r.Do, terms: r.Signing | None, key: Key | None) -> r.Do:
    return evolve(do, signature=key.sign(signing.act_message(terms.run, terms.count, do.text))) if key and terms else do


def _ask(address: running_pods.Address, request: r.Request) -> r.Response:
    response = host.through_door(address, address.owner_token, lambda link: link(request))
    if response.error:
        raise KestrelError("refused", response.error, "Nothing was done.")
    return response
