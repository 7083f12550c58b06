"""What is being graded."""

from attrs import frozen


@frozen
class Subject:
    kind: str
    """`plan`, `book` or `pod`. The pod that is played holds only the subject's Books."""
    name: str

    def includes(self, plan: str) -> bool:
        return self.kind != "plan" or plan == self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"
