"""The terminal's side of a chat.

The agent runs on the background loop and posts to this thread, which alone reads and prints. So
questions come one at a time, and Ctrl-C leaves no other thread waiting on the keyboard.
"""

import asyncio
import sys
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from toolhone.agent import Agent, AgentRun, Conversation, RunFailed, Scope
from toolhone.agent.run import Event
from toolhone.cli.process import nobody_reads
from toolhone.core.loops import background_loop
from toolhone.core.risk import Risk
from toolhone.execution import ApprovalRequest
from toolhone.execution.approval import Answer, for_all
from toolhone.files.output import OutputFile
from toolhone.reports.chat import ChatView, approval_question
from toolhone.reports.terminal import note

_YES = ("y", "yes", "s", "si", "sí")
_EXIT = ("/exit", "/quit", "exit", "quit")
_CLEANUP_SECONDS = 10


class _Question(NamedTuple):
    request: ApprovalRequest
    answer: Future[bool]


class ChatSession:
    def __init__(self, agent: Agent, ask: str, saved: Path | None, *, show_text: bool) -> None:
        self._agent, self._ask = agent, ask
        self._saved = OutputFile(saved) if saved else None
        self._view = ChatView(show_text)
        self._conversation = Conversation.load(saved) if saved and saved.exists() else None
        self._inbox: SimpleQueue[Event | _Question | None] = SimpleQueue()

    def converse(self) -> bool:
        """Answer line after line. True if the last one was answered."""
        agent, ok = self._agent, True
        note(f"{agent.model.name} with {len(agent.catalog)} tools. /exit or Ctrl-D to leave.")
        while (line := _read("> " if sys.stdin.isatty() else "")) is not None and line not in _EXIT:
            if line:
                ok = self.answer(line).ok
            if nobody_reads():
                break
        return ok

    def answer(self, prompt: str) -> AgentRun:
        scope = Scope(approve=self._approve, on_event=self._inbox.put)
        work = asyncio.run_coroutine_threadsafe(self._run(prompt, scope), background_loop())
        try:
            self._serve()
            work.result()
        except BaseException:
            if work.cancel():
                with suppress(Empty):
                    while self._inbox.get(timeout=_CLEANUP_SECONDS) is not None:
                        pass
            raise
        finally:
            # Also after an interruption: the calls that ran must not be forgotten.
            if scope.runs:
                self._keep(scope.runs[-1].conversation)
        self._view.summarise(scope.runs[-1], scope)
        return scope.runs[-1]

    async def _run(self, prompt: str, scope: Scope) -> None:
        try:
            with scope, suppress(RunFailed):  # the run that the scope records has the reason
                await self._agent.arun(prompt, conversation=self._conversation)
        finally:
            self._inbox.put(None)

    def _serve(self) -> None:
        while (item := self._inbox.get()) is not None:
            if not isinstance(item, _Question):
                self._view.show(item)
            elif item.answer.set_running_or_notify_cancel():
                item.answer.set_result(self._confirm(item.request))

    async def _approve(self, request: ApprovalRequest) -> Answer:
        risks = [each.risk for each in request.together or [request]]
        if self._ask == "never" or (self._ask != "writes" and Risk.DESTRUCTIVE not in risks):
            return True
        question = _Question(request, Future())
        self._inbox.put(question)
        agreed = await asyncio.wrap_future(question.answer)
        return for_all(request, agreed)

    def _confirm(self, request: ApprovalRequest) -> bool:
        reply = _read(approval_question(request))
        if reply is None:
            note("No answer, so it was not run. To run such calls unattended, add --ask never.")
        return reply is not None and reply.lower() in _YES

    def _keep(self, conversation: Conversation) -> None:
        self._conversation = conversation
        if self._saved:
            self._saved.write(conversation.to_json() + "\n", private=True)


def _read(prompt: str) -> str | None:
    """A line from the user, or None at the end of input. The prompt stays off stdout."""
    print(prompt, end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if prompt and not (line and sys.stdin.isatty()):
        print(file=sys.stderr)
    return line.strip() if line else None
