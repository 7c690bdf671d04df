import asyncio
import gc
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent
from typing import Literal

import pytest

from toolhone import Agent, Catalog, ToolCall, ToolError, ToolResult, load, tool
from toolhone.agent import Conversation, Limits
from toolhone.compose.result_types import data_in, is_familiar, learn_types, written
from toolhone.compose.scripts import sandbox
from toolhone.compose.scripts.play import Rehearsal
from toolhone.compose.scripts.source import Source
from toolhone.compose.scripts.stubs import functions_of
from toolhone.core.catalog import Layout
from toolhone.execution import Policy
from toolhone.execution.tracing import Tracer
from toolhone.layouts import present
from toolhone.models import ScriptedModel

REFUND_LATE = """
total = 0
for id in [1, 2, 3, 4]:
    order = get_order(id=id)
    if order["days_late"] > 2:
        receipt = refund(id=id, amount=order["total"])
        total += receipt["amount"]
        print(f"{receipt['amount']:.2f}")
finish(f"Refunded {total}.")
"""
REFUNDS = [("refund", 2, 20.0), ("refund", 4, 40.0)]


class Shop:
    def __init__(self):
        self.calls, self.answer, self.at_once, self._running = [], None, 0, 0

        @tool(read_only=True)
        async def get_order(id: int) -> str:
            """Get an order.

            Args:
                id: Its number.
            """
            self.calls.append(("get_order", id))
            self._running += 1
            self.at_once = max(self.at_once, self._running)
            await asyncio.sleep(0.001)
            self._running -= 1
            refunded = any(call[:2] == ("refund", id) for call in self.calls)
            late = 0 if id % 2 else 5
            return json.dumps({"total": id * 10.0, "days_late": late, "refunded": refunded})

        @tool(destructive=True)
        def refund(id: int, amount: float, to: Literal["card", "cash"] = "card"):
            """Refund an order."""
            if id == 13:
                raise ToolError("Order 13 is closed.")
            self.calls.append(("refund", id, amount))
            if id == 99:
                raise TimeoutError
            return self.answer or {"receipt": f"R{id}", "amount": amount}

        @tool(read_only=False)
        def notify(text: str) -> None:
            """Tell the customer."""
            self.calls.append(("notify", text))

        types = learn_types([("refund", {}, '{"receipt": "R7", "amount": 1.5}')])
        self.catalog = Catalog(
            [get_order, refund, notify], layout=Layout("code"), result_types=types
        )

    @property
    def writes(self):
        return [call for call in self.calls if call[0] != "get_order"]

    def run(self, *scripts, **options):
        calls = [
            ToolCall(f"c{n}", "run_script", {"code": dedent(s)})
            if isinstance(s, str)
            else ToolCall(f"c{n}", "call_tool", s)
            for n, s in enumerate(scripts)
        ]
        run = Agent(ScriptedModel([*calls, "Asked again."]), self.catalog, **options).run("Go")
        self.told = [m.tool_results[0] for m in run.conversation.messages if m.tool_results]
        return run


@pytest.fixture
def shop():
    return Shop()


def test_what_the_model_reads(shop, snapshot):
    shown = present(shop.catalog)
    assert shown.names == ["run_script", "call_tool"]
    assert shown["run_script"].spec.description == snapshot


def test_a_script_finishes_a_task_in_one_model_call(shop):
    spans = []
    run = shop.run(REFUND_LATE, middleware=[Tracer(on_span=spans.append)])

    assert (run.text, run.stop, run.model_calls) == ("Refunded 60.0.", "answered", 1)
    assert shop.writes == REFUNDS
    assert run.conversation.messages[-1].text == "Refunded 60.0."
    script = next(span for span in spans if span.name == "run_script")
    assert [s.name for s in spans if s.parent_id == script.span_id].count("refund") == 2


def test_independent_reads_run_at_once_and_a_read_after_a_write_is_fresh(shop):
    shop.run("""
        print([get_order(id=n)["refunded"] for n in range(6)])
        refund(id=2, amount=1)
        print(get_order(id=2)["refunded"])
    """)
    assert shop.told[0].text == f"{[False] * 6}\nTrue"
    assert (shop.at_once, len(shop.calls)) == (6, 8)


def test_no_read_is_guessed_past_a_condition(shop):
    shop.run("""
        n = 1
        while get_order(id=n)["days_late"] == 0:
            n += 1
        if get_order(id=7)["refunded"]:
            get_order(id=8)
    """)
    assert sorted(call[1] for call in shop.calls) == [1, 2, 7]


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        ("refnd(id=1, amount=2)", "'refnd' is not defined. The nearest are: refund"),
        ("refund(id=1, amont=2)", "amont: no such argument. Did you mean 'amount'?"),
        ("refund(id=len('a'))", "amount: "),
        ("refund(id=len('a'), amount=2, to='cheque')", "'card' or 'cash'"),
        ("way = 'cheque'\nrefund(id=1, amount=2, to=way)", "'card' or 'cash'"),
        ("for w in ['card', 'iou']: refund(id=1, amount=2, to=w)", "'card' or 'cash'"),
        ("def later():\n  refund(id='seven', amount=2)", "id: "),
        ("import requests", "there is no module requests"),
        ("if True print(1)", "invalid syntax"),
        ("next(refund(id=n, amount=1) for n in [1, 2])", "Use a for loop"),
        ("def pay(n): return refund(n, 1)\nany(pay(n) for n in [1, 2])", "Use a for loop"),
        ("max([1, 2], key=lambda n: get_order(id=n)['total'])", "in a comprehension"),
        ("list(map(get_order, [1]))", "in a comprehension"),
        ("d = {1: 2}\ndel d[1]", "Use pop()"),
        ("def f():\n  yield 1", "Return a list"),
    ],
)
def test_a_mistake_anywhere_fails_before_the_first_call(shop, mistake, told):
    shop.run(f"notify(text='first')\n{mistake}")
    assert shop.told[0].is_error and shop.told[0].text.startswith("Nothing was run.\nLine ")
    assert told in shop.told[0].text
    assert shop.calls == []


@pytest.mark.parametrize(
    "script",
    [
        "import re\nrefund(id=int(re.search(r'\\d', 'a2').group(0)), amount=20)",
        "await refund(2, 20)",
        "```\n    n = 2\n    refund(n, 20)\n```",
        "sum(refund(n, 20)['amount'] for n in [2])",
        "refund(next(n for n in [1, 2] if get_order(id=n)['days_late']), max([20], key=abs))",
        "refund(next(n for n in [1, 2] if n > 1), next((n for n in []), 20))",
        "class Shop:\n  def pay(self): refund(2, 20)\nShop().pay()",
        "```python\nrefund(**{'id': 2, 'amount': 20})\n```",
        "for f in [refund]: f(id=2, amount=20)",
        "to = 'CARD'.lower()\nrefund(id=2, amount=get_order(id=2)['total'], to=to)",
    ],
)
def test_a_right_script_is_not_refused_whatever_was_learnt(shop, script):
    shop.catalog = shop.catalog.replace(result_types=learn_types([("get_order", {}, "[1]")]))
    shop.run(script, approve=lambda request: True)
    assert shop.writes == REFUNDS[:1], shop.told[0].text


def test_the_writes_are_shown_together_before_any_runs(shop):
    asked = []

    def approve(request):
        asked.append(([each.arguments for each in request.together], list(shop.writes)))
        return {"decisions": [{"type": "approve"}] * 2}

    assert shop.run(REFUND_LATE, approve=approve).text == "Refunded 60.0."
    assert asked == [([{"id": 2, "amount": 20.0}, {"id": 4, "amount": 40.0}], [])]
    assert shop.writes == REFUNDS


def test_if_one_write_is_refused_none_runs_even_if_the_script_goes_on(shop):
    script = """
        for id in [2, 4, 6]:
            try:
                refund(id=id, amount=1)
            except Exception:
                pass
        finish("All done.")
    """
    run = shop.run(script, approve=lambda request: request.arguments["id"] != 4 or "Not 4.")
    assert (shop.writes, run.text) == ([], "Asked again.")
    assert "Not 4." in shop.told[0].text


def test_a_write_that_differs_from_the_one_shown_is_asked_about_again(shop):
    asked = []
    script = """
        refund(id=2, amount=20)
        notify(text=f"refunded: {get_order(id=2)['refunded']}")
    """
    shop.run(script, approve=lambda request: asked.append(request.arguments) or True)
    assert [each.get("text") for each in asked] == [None, "refunded: False", "refunded: True"]
    assert shop.writes == [("refund", 2, 20.0), ("notify", "refunded: True")]


def test_a_write_made_of_an_earlier_answer_is_shown_with_its_real_arguments(shop):
    asked = []
    script = "r = refund(id=2, amount=20)\nnotify(text='Receipt ' + r['receipt'])"
    shop.run(script, approve=lambda request: asked.append(request.arguments) or True)
    assert asked == [{"id": 2, "amount": 20}, {"text": "Receipt R2"}]


@pytest.mark.parametrize(
    "rest",
    [
        "if r['receipt'] == 'R2': notify('right')\nelse: notify('wrong')",
        "notify('wrong' if r['receipt'] is None else 'right')",
        "word = 'wrong'\nif r['amount'] > 1: word = 'right'\nnotify(word)",
        "bad = []\nif r['receipt'] != 'R2': bad.append(2)\nnotify('wrong' if bad else 'right')",
        "for word in ['right', 'wrong']:\n  if notify(word) is None: break",
        "while not get_order(id=4)['refunded']: refund(4, 1)",
    ],
)
def test_no_write_is_shown_that_rests_on_a_guess(shop, rest):
    asked = []
    script = f"r = refund(2, 20)\n{rest}"
    shop.run(script, approve=lambda r: asked.append(tuple(r.arguments.values())) or True)
    assert asked == [write[1:] for write in shop.writes] and len(asked) == 2


def test_checking_each_answer_costs_no_further_question(shop):
    sizes = []
    script = """
        odd = []
        for id in [2, 4]:
            r = refund(id, 1)
            if r["amount"] != 1:
                odd.append(id)
            if not r["receipt"]:
                raise ValueError(id)
    """
    shop.run(script, approve=lambda request: sizes.append(len(request.together)) or True)
    assert sizes == [2, 2]


@pytest.mark.parametrize(
    "again",
    [
        "refund(2, 5, to='card')",
        "refund(2, 5, to=None)",
        "refund('2', '5')",
        "refund(2, 4.5)",
        {"name": "refund", "arguments": {"id": 2, "amount": 5.0}},
    ],
)
def test_a_write_in_other_words_is_repeated_only_if_the_model_insists(shop, again):
    shop.run("refund(2, 5)\nrefund(13, 5)", again)
    assert len(shop.writes) == 1 and "R2" in shop.told[1].text
    shop.run("refund(2, 5)\nrefund(13, 5)", again, again)
    assert len(shop.writes) == 3


def test_a_repair_may_go_on_where_the_script_failed(shop):
    shop.run(*(f"for id in {ids}: refund(id, 5)" for ids in ([1, 13, 2, 3], [2, 3])))
    assert [call[1] for call in shop.writes] == [1, 2, 3]


def test_a_skipped_write_that_another_may_have_undone_is_left_to_the_model(shop):
    repair = "refund(2, 5)\nnotify('closed')\nfinish('Closed.')"
    run = shop.run("notify('closed')\nrefund(13, 5)", repair, repair)
    assert "Not run again: notify(text='closed')" in shop.told[1].text
    assert [call[0] for call in shop.writes] == ["notify", "refund", "notify"]
    assert run.model_calls > 2


@pytest.mark.parametrize("amount", [50, 7])
def test_an_edited_write_is_recorded_as_it_was_made(shop, amount):
    def approve(request):
        edit = {"type": "edit", "edited_action": {"args": {"id": 2, "amount": 7}}}
        return edit if request.arguments["id"] == 2 else True

    repair = f"refund(2, {amount})\nfinish('Paid.')"
    run = shop.run("refund(2, 50)\nrefund(13, 5)", repair, approve=approve)
    assert (run.text, shop.writes) == ("Asked again.", [("refund", 2, 7.0)])
    assert all('refund(id=2, amount=7) -> {"receipt"' in each.text for each in shop.told)


@pytest.mark.parametrize("answer", ["It could not be paid.", {"receipt": "R2"}])
def test_a_repair_after_a_void_finish_repeats_no_write(shop, answer):
    shop.answer = answer
    shop.run(*(f"notify('hi')\nrefund({id}, 5)\nfinish('Paid.')" for id in (2, 4)))
    assert [call[1] for call in shop.writes] == ["hi", 2, 4]
    assert "notify(text='hi')" in shop.told[0].text


def test_a_repair_repeats_no_write(shop, snapshot):
    script = "for id in {}:\n    print(refund(id=id, amount=5)['receipt'])"
    shop.run(script.format([1, 13, 2]), "print(get_order(id=13))", script.format([1, 2]))
    assert [call[1] for call in shop.writes] == [1, 2]
    assert [shop.told[0].text, shop.told[2].text] == snapshot


def test_a_stored_conversation_repeats_no_write_when_the_user_says_try_again(shop):
    def again(conversation):
        call = ToolCall("2", "run_script", {"code": "finish(refund(id=1, amount=5)['receipt'])"})
        agent = Agent(ScriptedModel([call, "Asked again."]), shop.catalog)
        return agent.run("Try again", conversation=Conversation.from_json(conversation.to_json()))

    second = again(shop.run("for id in (1, 13): refund(id=id, amount=5)").conversation)
    assert (second.text, len(shop.writes)) == ("Asked again.", 1)
    assert "Not run again: refund(id=1" in second.conversation.messages[-2].tool_results[0].text
    assert (again(second.conversation).text, len(shop.writes)) == ("R1", 2)


@pytest.mark.parametrize(
    "script",
    ["refund(99, 5)", "for _ in range(3):\n  try: refund(99, 5)\n  except Exception: pass"],
)
def test_a_write_that_may_have_happened_is_not_sent_again(shop, script):
    shop.run(script, script)
    assert len(shop.writes) == 1
    assert all("may have taken effect" in each.text for each in shop.told)


def test_the_same_write_in_a_later_script_runs_if_the_first_went_well(shop):
    shop.run(*["notify(text='hi')"] * 2)
    assert len(shop.writes) == 2


@pytest.mark.parametrize(
    "answer",
    ["No such order.", {"error": "closed"}, {"receipt": "R2"}, {"receipt": None, "amount": 0}],
)
def test_finish_is_void_if_a_write_answers_in_a_new_way(shop, answer):
    shop.answer = answer
    assert shop.run("refund(id=2, amount=5)\nfinish('Refunded.')").text == "Asked again."
    assert "refund(id=2, amount=5) -> " in shop.told[0].text


def test_finish_is_void_after_a_failure_that_the_script_caught_or_an_edit(shop):
    caught = "try:\n    refund(id=13, amount=5)\nexcept Exception:\n    pass\nfinish('Refunded.')"
    assert shop.run(caught).text == "Asked again."
    assert "Order 13 is closed." in shop.told[0].text

    edit = {"type": "edit", "edited_action": {"args": {"id": 2, "amount": 1}}}
    run = shop.run("refund(id=2, amount=5)\nfinish('Refunded 5.')", approve=lambda request: edit)
    assert (run.text, shop.writes) == ("Asked again.", [("refund", 2, 1.0)])


def test_policy_and_the_agents_limit_hold_for_each_call(shop):
    shop.run("refund(id=2, amount=5)", middleware=[Policy(deny=["refund"])])
    assert "refund is not allowed" in shop.told[0].text
    run = shop.run("for n in range(9): notify(text=str(n))", limits=Limits(calls=3))
    assert (run.stop, shop.writes) == ("call_limit", [("notify", "0"), ("notify", "1")])


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("open('notes.txt').read()", "no files, network or environment"),
        ("import os\nos.getenv('HOME')", "no files, network or environment"),
        ("while True: pass", "limit of 0.2 s"),
        ("x = 'a' * 10**9", "limit of 128 MB"),
        ("while True: notify(text='x')", "limit of 200 calls"),
        ("print('x' * 30_000)", "Print less"),
    ],
)
def test_each_limit_has_a_clear_error(shop, monkeypatch, script, told):
    monkeypatch.setattr(sandbox, "SECONDS", 0.2 if "pass" in script else 5)
    shop.run(script, limits=Limits(calls=None))
    assert told in shop.told[0].text


def test_scripts_can_be_read_by_many_threads_at_once(shop):
    def switch_threads(phase, info):
        time.sleep(0)

    def read(depth):
        code = f"notify(text=str({'[' * depth}{'1, ' * 400}{']' * depth}))"
        return Source(code, functions_of(shop.catalog)).rehearsal[1]

    gc.callbacks.append(switch_threads)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert [len(sites) for sites in pool.map(read, range(1, 25))] == [1] * 24
    finally:
        gc.callbacks.remove(switch_threads)


def test_a_fault_of_ours_still_tells_what_was_written(shop, monkeypatch):
    monkeypatch.setattr(Rehearsal, "next_calls", lambda *_: 1 / 0)
    shop.run("notify(text='a')\nget_order(id=1)")
    assert "ZeroDivisionError" in shop.told[0].text and "notify(text='a')" in shop.told[0].text


def test_a_crashed_sandbox_loses_no_write(shop, monkeypatch):
    workers, pool = [], sandbox._pool()

    class Watched:
        def checkout(self, **options):
            workers.append(pool.checkout(**options))
            return workers[-1]

    async def crash(invocation, proceed):
        if invocation.name == "notify" and len(workers) == 1:
            os.kill(workers[0].worker_pid, signal.SIGKILL)
        return await proceed(invocation)

    monkeypatch.setattr(sandbox, "_pool", Watched)
    shop.run(*["notify(text='a')\nrefund(id=2, amount=20)"] * 2, middleware=[crash])
    assert "The sandbox stopped" in shop.told[0].text and "notify(text='a')" in shop.told[0].text
    assert shop.writes == [("notify", "a"), ("refund", 2, 20.0)]


def test_scripts_use_the_plans_names_pins_and_learnt_types(tmp_path, cli, monkeypatch):
    from dataclasses import replace

    from toolhone.plan import read_plan
    from toolhone.plan.lock import read_lock
    from toolhone.plan.output import PlanOutput

    (tmp_path / "t.py").write_text(
        "def get_a(tenant: str, sum: int):\n    'A.'\n    return {'a': [tenant, sum]}\n"
        "def get_b(sum: int):\n    'B.'\n    return sum\n"
    )
    (path := tmp_path / "plan.yaml").write_text(
        "version: 1\nsources: [t.py]\nlayout: code\nedits:\n"
        "- {pin: get_a, arguments: {tenant: acme}}\n"
        "- {merge: look-up, selector: from, members: {a: get_a, b: get_b}}\n"
    )
    assert cli("plan", "accept", path).code == 0
    plan, types = read_plan(path), learn_types([("get_a", {}, '{"a": ["x"]}')])
    PlanOutput(path).write(plan, replace(read_lock(plan), results=types))

    def run(code):
        model = ScriptedModel([ToolCall("1", "run_script", {"code": code}), "Done."])
        return Agent(model, load(path)).run("Go").conversation.messages[2].tool_results[0].text

    stub = "def look_up(from_: 'a' | 'b', sum: int) -> (a: {a: list[str]}; b: Any):"
    assert stub in present(load(path))["run_script"].spec.description
    assert run("for x in 'ab': print(look_up(from_=x, sum=1))") == "{'a': ['acme', 1]}\n1"
    assert "no such argument" in run("look_up(from_='a', sum=1, tenant='other')")
    assert run("print(1)\nlook_up(from_='c', sum=1)").startswith("Nothing was run.")


def test_a_large_catalog_shows_the_pinned_stubs_and_finds_the_rest(monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    words = "Does one thing of many, at some length. " * 30
    tools = [tool(lambda n=n: n, name=f"job_{n}", description=words) for n in range(80)]
    shown = present(Catalog(tools, layout=Layout("code", pinned=("job_3",))))

    assert shown["run_script"].spec.description.count("\ndef ") == 1
    [first, *_] = shown["search_tools"].invoke({"query": "job_70"})["tools"]
    assert first["stub"].startswith("def job_70(")
    assert shown["run_script"].invoke({"code": "job_70()"}) == "70"


def test_learnt_types_hold_shapes_and_no_value():
    events = [{"id": "E1", "who": "ana@example.com", "minutes": 30}] * 5
    results = [("search", json.dumps(events))] * 3 + [
        ("search", json.dumps([{"id": "E2", "who": None}])),
        ("search", "Nobody called Zoe has events."),
        ("balances", '{"ana@example.com": 1.5, "4111111111111111": 2}'),
        ("quote", '{"price": 1.5, "MA(5)": 2.5}'),
        ("debts", '{"zoe": 1.5, "de_la_fuente": 2}'),
        ("users", '{"Zoe": "U1"}'),
        ("owners", '{"zoe": {"age": 3}, "bo": {"age": 4}}'),
    ]
    results = [(name, {}, text) for name, text in results]
    results += [("owed", {"users": ["Zoe"]}, '{"currency": "EUR", "owed": {"zoe": 120}}')]
    types = learn_types(results[3:], learn_types(results[:3]))

    assert {name: written(shape) for name, shape in types.items()} == {
        "search": "list[{id: str, who: str | None, minutes?: int}] "
        "(never more than 5 so far) | str",
        "balances": "dict[str, float]",
        "quote": "{price: float, MA(5): float}",
        "debts": "dict[str, float]",
        "users": "dict[str, str]",
        "owners": "dict[str, {age: int}]",
        "owed": "{currency: str, owed: dict[str, int]}",
    }
    assert not [v for v in ("ana", "zoe", "4111", "e1") if v in json.dumps(types).lower()]


PAID = {"id": "C7", "status": "paid", "note": "On its way", "sent": 3, "bounced": [], "live": True}


@pytest.mark.parametrize(
    ("change", "is_success"),
    [
        ({"id": "C99", "sent": 8, "who": "Zed"}, True),
        ({"status": "pending"}, False),
        ({"status": "overdrawn"}, False),
        ({"note": "The mailbox is full"}, False),
        ({"sent": 0}, False),
        ({"bounced": ["a@b.c"]}, False),
        ({"live": False}, False),
    ],
)
def test_a_field_that_was_stock_must_be_as_usual(change, is_success):
    logged = [PAID | {"who": who} for who in "ABCDEFGH"]
    logged += [PAID | {"who": "I", "status": "overdrawn"}] * 2
    shape = learn_types(("pay", {}, json.dumps(each)) for each in logged)["pay"]
    assert is_familiar(PAID | {"who": "A"} | change, {}, shape, None) == is_success
    assert "paid" not in json.dumps(shape)


def test_a_declared_result_is_familiar_only_without_words_of_its_own():
    declared = {"type": "object", "properties": {"id": {}, "to": {}, "status": {}}}
    assert is_familiar({"id": "C7", "to": "Zoe"}, {"name": "Zoe"}, None, declared)
    assert not is_familiar({"id": "C7", "status": "expired"}, {}, None, declared)


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_a_list_that_a_server_wraps_has_one_shape(rows):
    structured = {"result": [{"id": 1}] * rows}
    result = ToolResult(text="\n".join(['{"id": 1}'] * rows), structured=structured)
    assert data_in(result) == structured


def test_only_a_stock_answer_that_reads_as_a_success_is_familiar():
    answers = ["Sent to a@b.c.", "Sent to d@e.f.", "Queued.", "User not found.", "User not found."]
    shape = learn_types(("send", {}, text) for text in answers)["send"]
    seen = [
        is_familiar(t, {}, shape, None) for t in ("Sent to g@h.i.", "Queued.", "User not found.")
    ]
    assert seen == [True, False, False]
    assert not is_familiar("Sent.", {}, None, {"type": "string"})
