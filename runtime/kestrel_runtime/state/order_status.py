"""An order's life, for the simulated venue and for brokers alike."""

from enum import StrEnum

from kestrel_runtime.bus.events import Report


class Status(StrEnum):
    SENT = "sent"
    WORKING = "working"
    AMENDING = "amending"
    CANCELLING = "cancelling"
    UNKNOWN = "unknown"
    FILLED = "filled"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    REJECTED = "rejected"


AMEND, CANCEL, LAST_FILL = "amend", "cancel", "last fill"

_ENDINGS: dict[str, Status] = {
    LAST_FILL: Status.FILLED,
    Report.CANCELLED: Status.CANCELLED,
    Report.EXPIRED: Status.EXPIRED,
    Report.REJECTED: Status.REJECTED,
    Report.SILENCE: Status.UNKNOWN,
}
_ANSWERS = (Report.AMENDED, Report.AMEND_REJECTED)

# Anything that is not listed changes nothing: venues repeat themselves, and their reports cross our requests.
TRANSITIONS: dict[Status, dict[str, Status]] = {
    Status.SENT: {**_ENDINGS, Report.ACCEPTED: Status.WORKING, CANCEL: Status.CANCELLING},
    Status.WORKING: {**_ENDINGS, AMEND: Status.AMENDING, CANCEL: Status.CANCELLING},
    Status.AMENDING: {**_ENDINGS, **dict.fromkeys(_ANSWERS, Status.WORKING), CANCEL: Status.CANCELLING},
    Status.CANCELLING: {**_ENDINGS, Report.CANCEL_REJECTED: Status.WORKING},
    Status.UNKNOWN: {
        **_ENDINGS,
        **dict.fromkeys((Report.ACCEPTED, Report.CANCEL_REJECTED, *_ANSWERS), Status.WORKING),
        CANCEL: Status.CANCELLING,
    },
}


def after(status: Status, step: str) -> Status:
    return TRANSITIONS.get(status, {}).get(step, status)


def allows(status: Status, step: str) -> bool:
    return step in TRANSITIONS.get(status, {})


def is_final(status: Status) -> bool:
    return status not in TRANSITIONS
