"""What a new run takes over from the account's last. Risk belongs to the account, and not to a pod's name or text."""

from kestrel_runtime.events import Carried, Used
from kestrel_runtime.spec import PodSpec
from kestrel_runtime.state.model import Book, Envelope, Pod
from kestrel_runtime.units import Usd


def carried(old: Pod, is_today: bool, new: PodSpec) -> Carried:
    """`old` is flat. A Book takes over from its namesake, and new Books from those that have gone."""

    def used(lost: Usd, *envelopes: Envelope) -> Used:
        today = sum(each.tally.now.cash for each in envelopes)
        return Used(lost, today, any(each.halted for each in envelopes)) if is_today else Used(lost)

    names = {each.name for each in new.books}
    gone = [each for each in old.books.values() if each.name not in names]
    room = sum(each.budget for each in new.books if each.name not in old.books)
    books = {}
    for book in new.books:
        if namesake := old.books.get(book.name):
            books[book.name] = used(_not_made_good(namesake), namesake)
        else:
            books[book.name] = used(sum(map(_not_made_good, gone)) * book.budget // max(room, 1), *gone)
    whole = old.inherited.lost + sum(map(_lost, old.books.values())) - max(0, old.budget - old.spec.budget)
    rest = max(0, whole - sum(each.lost for each in books.values()))
    return Carried(used(rest, old), {name: each for name, each in books.items() if each != Used()})


def _lost(book: Book) -> Usd:
    return max(0, -book.realised - sum(plan.realised for plan in book.plans.values()))


def _not_made_good(book: Book) -> Usd:
    return max(0, _lost(book) - max(0, book.budget - book.spec.budget))
