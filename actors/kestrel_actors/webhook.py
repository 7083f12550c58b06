"""Tell a person's chat that something needs them. Slack reads `text`, and Discord `content`."""

import httpx
import trio

SEND_WITHIN = 10


async def announce(url: str, text: str, **details: object) -> str | None:
    """Returns what went wrong, without the address, which is often a secret. `text` must not be a model's."""
    try:
        with trio.fail_after(SEND_WITHIN):
            async with (
                httpx.AsyncClient() as client,
                client.stream("POST", url, json={"text": text, "content": text, **details}) as response,
            ):
                return None if response.is_success else f"the webhook answered {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, trio.TooSlowError) as error:
        return f"the webhook could not be reached: {type(error).__name__}"
