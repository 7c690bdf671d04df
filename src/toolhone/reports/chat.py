"""Shows a run as it happens: the model's text on stdout, everything else on stderr."""

from toolhone.agent import AgentRun, CallFinished, CallStarted, Scope, TextDelta
from toolhone.agent.run import Event
from toolhone.core.jsontext import to_json, to_text
from toolhone.execution import ApprovalRequest
from toolhone.reports.terminal import excerpt, inert, note, printable

_PREVIEW_CHARS = 160


class ChatView:
    def __init__(self, show_text: bool) -> None:
        self._show_text = show_text
        self._line_is_open = False
        self._calls_running = 0

    def show(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            # Text that comes while a call runs is a nested agent's, and no answer to the user.
            if self._show_text and not self._calls_running:
                print(inert(event.text), end="", flush=True)
                self._line_is_open = not event.text.endswith("\n")
            return
        if self._line_is_open:
            print(flush=True)
            self._line_is_open = False
        if isinstance(event, CallStarted):
            self._calls_running += 1
            note(f"  -> {_preview(f'{event.call.name} {to_text(event.call.arguments or {})}')}")
        elif isinstance(event, CallFinished):
            self._calls_running -= 1
            outcome = "failed " if event.result.is_error else ""
            heading = f"{_preview(event.call.name)} {outcome}({event.seconds:.1f} s)"
            note(f"  <- {heading}: {_preview(event.result.text)}")

    def summarise(self, run: AgentRun, spent: Scope) -> None:
        if not run.ok:
            note(f"{'error' if run.stop == 'model_error' else 'stopped'}: {run.reason}")
        if run.model_calls:
            errors = sum(each.errors for each in spent.runs)
            note(
                f"  model calls {spent.model_calls}, tool calls {spent.tool_calls}, "
                f"errors {errors}, tokens {spent.usage.input_tokens:,} in and "
                f"{spent.usage.output_tokens:,} out, {run.seconds:.1f} s"
            )


def approval_question(request: ApprovalRequest) -> str:
    """The arguments are shown whole: a yes must cover all that will be sent."""
    if len(request.together) < 2:
        return f"Run {_described(request)}? [y/N] "
    listed = "".join(f"  {_described(each)}\n" for each in request.together)
    return f"{listed}Run these {len(request.together)} calls? [y/N] "


def _described(request: ApprovalRequest) -> str:
    risk = f"{request.risk}, going by its name" if request.inferred else request.risk
    return printable(f"{request.operation} {to_json(request.arguments)} ({risk})")


def _preview(text: str) -> str:
    return excerpt(text, _PREVIEW_CHARS)
