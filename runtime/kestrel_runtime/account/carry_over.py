"""What a new run takes over from the account's last. Risk belongs to the account, and not to a pod's name or text."""

from kestrel_runtime.base.units import Usd
from kestrel_runtime.bus.events import Carried, Used
from kestrel_runtime.spec import PodSpec
from kestrel_runtime.state.model import Book, Envelope, Pod


def carried(old: Pod, is_today: bool, new: PodSpec) -> Carried:
    """`old` is flat. What a Book that has gone had used is kept under its name, in case it comes back."""

    def used(envelope: Envelope, lost: Usd) -> Used:
        return Used(lost, envelope.tally.now.cash, envelope.halted, envelope.paused)

    books = {name: used(book, _not_made_good(book)) for name, book in old.books.items()}
    books = old.departed | _renamed(books, old, new)
    withdrawn, funded = min(old.spec.budget, new.budget) - old.budget, old.budget - old.spec.budget
    whole = old.inherited.lost + sum(map(_lost, old.books.values())) + max(0, withdrawn) - max(0, funded)
    pod = used(old, max(0, whole - sum(books.get(each.name, Used()).lost for each in new.books)))
    watched = {symbol: old.others.get(symbol, 0) for symbol in sorted(old.carried)}
    if not is_today:
        pod, books = pod.overnight, {name: each.overnight for name, each in books.items()}
    return Carried(pod, {name: each for name, each in books.items() if each != Used()}, watched)


def _renamed(books: dict[str, Used], old: Pod, new: PodSpec) -> dict[str, Used]:
    """New Books take over from those that have gone: by their Plans, then in order, and failing that all together."""
    names, books = {each.name for each in new.books}, dict(books)
    gone = [each for each in old.spec.books if each.name not in names]
    come = [each for each in new.books if each.name not in old.books and each.name not in old.departed]
    for book in list(come):
        if same := next((each for each in gone if each.plans and each.plans == book.plans), None):
            books[book.name] = books.pop(same.name)
            gone.remove(same)
            come.remove(book)
    if len(come) == len(gone):
        return {**{book.name: books.pop(before.name) for before, book in zip(gone, come, strict=True)}, **books}
    left, room = [books.pop(each.name) for each in gone if come], sum(each.budget for each in come)
    for book in come:
        lost, today = sum(x.lost for x in left) * book.budget // max(room, 1), sum(x.today for x in left)
        books[book.name] = Used(lost, today, any(x.halted for x in left), any(x.paused for x in left))
    return books


def _lost(book: Book) -> Usd:
    return max(0, -book.realised - sum(plan.realised for plan in book.plans.values()))


def _not_made_good(book: Book) -> Usd:
    return max(0, _lost(book) - max(0, book.budget - book.spec.budget))
