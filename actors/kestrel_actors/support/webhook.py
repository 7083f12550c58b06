"""Tell a person's chat that something needs them. Slack reads `text`, and Discord `content`."""

import httpx
import trio

SEND_WITHIN = 10


async def announce(url: str, text: str, **details: object) -> str | None:
    """`text` must not be a model's."""
    return await call("webhook", "POST", url, {"text": text, "content": text, **details})


async def call(what: str, method: str, url: str, body: object = None) -> str | None:
    """Returns what went wrong, without the address, which is often a secret."""
    try:
        with trio.fail_after(SEND_WITHIN):
            async with httpx.AsyncClient() as client, client.stream(method, url, json=body) as response:
                return None if response.is_success else f"the {what} answered {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, trio.TooSlowError) as error:
        return f"the {what} could not be reached: {type(error).__name__}"
