"""Takes a server's URL apart. No message quotes it, as it may hold a password."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from streamsplit.errors import EngineError, UsageError, first_line


@dataclass(frozen=True)
class Address:
    """The parts of a URL, decoded."""

    server: str
    """What messages call it."""
    host: str
    port: int | None
    user: str | None
    password: str = field(repr=False)
    path: list[str]
    options: dict[str, str]

    @staticmethod
    def of(url: str, server: str, depth: int, options: Sequence[str]) -> "Address":
        """Parses a URL whose path may have `depth` names, and whose query these options."""
        try:
            parts = urlsplit(url)
            port = parts.port
            if "@" in parts.path + parts.query or "#" in url:
                raise ValueError
        except ValueError:
            raise UsageError(
                f"the {server} URL is not valid; percent-encode any / ? # or @ in the password"
            ) from None
        path = [unquote(name) for name in parts.path.split("/") if name]
        given = dict(parse_qsl(parts.query, keep_blank_values=True))
        if len(path) > depth or not set(given) <= set(options):
            raise UsageError(
                f"the {server} URL is not valid; its path takes at most {depth} "
                f"{'name' if depth == 1 else 'names'}, and its options are {', '.join(options)}"
            )
        user = unquote(parts.username) if parts.username else None
        password = unquote(parts.password or "")
        return Address(server, parts.hostname or "localhost", port, user, password, path, given)

    def name(self, position: int) -> str | None:
        return self.path[position] if position < len(self.path) else None

    def is_set(self, option: str) -> bool:
        value = self.options.get(option, "false").lower()
        if value not in ("true", "false"):
            raise UsageError(f"in a {self.server} URL, {option} is true or false")
        return value == "true"

    @contextmanager
    def connecting(self) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except Exception as error:
            # PyMySQL's errors are a number and a message.
            is_pair = len(error.args) == 2 and isinstance(error.args[0], int)
            message = first_line(Exception(error.args[1]) if is_pair else error)
            message = message.replace(self.password, "***") if self.password else message
            raise EngineError(f"cannot connect to {self.server}: {message}") from None
