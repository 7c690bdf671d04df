"""The source of plan-v1.yaml."""


def find_by_title(title: str) -> list[str]:
    """Find tickets by title."""
    return ["title", title]


def find_by_author(author: str) -> list[str]:
    """Find tickets by author."""
    return ["author", author]


def old_find(text: str) -> list[str]:
    """Find tickets."""
    return ["old", text]


def create_ticket(title: str, project: str) -> dict[str, str]:
    """Create a ticket."""
    return {"title": title, "project": project}


def refund(ticket: int) -> str:
    """Refund a ticket."""
    return "refunded"
