"""Why a server failed, in words that say what to do."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

import httpx2
from mcp import MCPError
from mcp.client.oauth import OAuthError, OAuthUnavailableError, PreRegistrationRequiredError
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from toolhone.mcp.client.process import ServerProcess
from toolhone.mcp.client.remote import RemoteServer
from toolhone.mcp.config import DEFAULT_STARTUP_TIMEOUT, ServerConfig

_LAUNCHERS = {
    "npx": "Node.js",
    "node": "Node.js",
    "uvx": "uv",
    "uv": "uv",
    "docker": "Docker",
    "bunx": "Bun",
}
_CREDENTIALS = "Give it a valid token in `headers`, or sign in by running toolhone in a terminal."


@dataclass(frozen=True)
class Diagnosis:
    """`needs_user` means that trying again cannot help until someone changes something."""

    problem: str
    remedy: str
    needs_user: bool = False
    output: str = ""

    @property
    def advice(self) -> str:
        return self.remedy + quoted(self.output)


def quoted(output: str) -> str:
    return f"\nIts last output:\n{textwrap.indent(output, '  ')}" if output else ""


def root_cause(error: BaseException) -> BaseException:
    """The error inside the SDK's exception groups and wrappers."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError) and error.__cause__ is not None:
        return error.__cause__
    return error


def how_it_ended(server: ServerProcess | RemoteServer) -> str:
    if not isinstance(server, ServerProcess) or server.exit_code is None:
        return "closed the connection"
    code = server.exit_code
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"


def diagnose_start(
    config: ServerConfig, server: ServerProcess | RemoteServer, error: BaseException
) -> Diagnosis:
    error = root_cause(error)
    if isinstance(error, TimeoutError):
        seconds = config.startup_timeout or DEFAULT_STARTUP_TIMEOUT
        return Diagnosis(
            f"it did not answer within {seconds:g} s",
            "Check that it is an MCP server. If it is only slow, raise its `startup_timeout` in "
            "the plan, or its `startup_timeout_sec` in an MCP config.",
            output=server.output if isinstance(server, ServerProcess) else "",
        )
    if isinstance(server, ServerProcess):
        return _of_process(config, server, error)
    if isinstance(error, OAuthError):
        return _of_sign_in(error)
    return _of_remote(config, server, error)


def describe(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        # Not str(error): it repeats the reply, cut at any point, perhaps in the middle of a secret.
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        return f"its reply breaks the MCP specification ({place}: {first['msg']})"
    if isinstance(error, MCPError):
        return f"it answered with error {error.code}: {error.message}"
    return str(error) or type(error).__name__


def _of_process(config: ServerConfig, server: ServerProcess, error: BaseException) -> Diagnosis:
    if isinstance(error, NotADirectoryError):
        return Diagnosis(f"its folder {config.cwd!r} does not exist", "Correct its `cwd`.", True)
    if isinstance(error, FileNotFoundError):
        return Diagnosis(f"the command {config.command!r} was not found", _install(config), True)
    if isinstance(error, OSError):
        problem = f"the command {config.command!r} cannot be run ({error.strerror})"
        return Diagnosis(
            problem, "Make it executable, or name its interpreter as the command.", True
        )
    closed = isinstance(error, ConnectionClosedError)
    return Diagnosis(
        f"it {how_it_ended(server)} before it was ready" if closed else describe(error),
        "Check its `args` and `env`, and run its command in a terminal to see why. It gets few of "
        "your shell's variables: name those that it needs in its `env`, or a plan's `pass_env`.",
        output=server.output,
    )


def _install(config: ServerConfig) -> str:
    command = config.command or ""
    if " " in command and not config.args:
        return "Keep only the program in `command`, and put its arguments in `args`."
    return f"Install {_LAUNCHERS.get(command, 'it')}, or give the command's full path."


def _of_sign_in(error: OAuthError) -> Diagnosis:
    remedy = _CREDENTIALS
    if isinstance(error, PreRegistrationRequiredError):
        return Diagnosis(
            f"{error.issuer} does not let applications register themselves",
            "Register one there and set `oauth.clientId` and `oauth.callbackPort`, "
            "or give a token in `headers`.",
            True,
        )
    passing = isinstance(error, OAuthUnavailableError)
    return Diagnosis(f"signing in failed: {error}", remedy, not passing)


def _of_remote(config: ServerConfig, server: RemoteServer, error: BaseException) -> Diagnosis:
    if isinstance(error, httpx2.InvalidURL | httpx2.UnsupportedProtocol):
        return Diagnosis("its `url` is not a valid http or https address", "Correct it.", True)
    if isinstance(error, httpx2.LocalProtocolError | UnicodeError):
        problem = "one of its `headers` holds a character that HTTP forbids"
        return Diagnosis(problem, "Look for a line break or space at the end of a token.", True)
    # The path and the query often hold a key.
    host = httpx2.URL(config.url or "").netloc.decode()
    if server.status in (401, 403):
        return Diagnosis(f"{host} refused access (HTTP {server.status})", _CREDENTIALS, True)
    if server.status is not None:
        remedy = "Check the URL's path, which usually ends in /mcp or /sse."
        return Diagnosis(
            f"{host} answered HTTP {server.status}",
            remedy if server.status in (400, 404, 405) else "Try again later.",
        )
    if isinstance(error, httpx2.RequestError):
        problem = f"{host} could not be reached ({describe(error)})"
        return Diagnosis(problem, "Check the URL, and that the server is running.")
    return Diagnosis(describe(error), "Check that the URL is that of an MCP server.")
