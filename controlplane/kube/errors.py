"""The ways in which a call to the API server fails."""


class ApiError(Exception):
    """The API server answered, and refused."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(f"{message} (HTTP {status})")
        self.status = status
        self.message = message
        self.retry_after = retry_after


class ApiUnreachable(Exception):
    """No usable answer came. A write may or may not have been applied."""


class ClusterUnavailable(Exception):
    """There is no cluster to start against. The text is one sentence for the operator."""
