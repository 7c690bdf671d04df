"""An id is right or unknown, and callers share no handle, page or cached result."""

import json
import re
from random import Random
from uuid import UUID

from hypothesis import given
from hypothesis import strategies as st

from toolhone import Executor, Pipeline, ToolCall, ToolError, tool
from toolhone.core.tool import caller_name
from toolhone.execution.lean import ResultRule, with_lean_results
from toolhone.execution.lean.handles import Handles
from toolhone.execution.resilience import Cache


@tool(read_only=True)
def say(text: str) -> str:
    return text


def call_as(caller, executor, name, arguments=None):
    token = caller_name.set(caller)
    try:
        return executor.run([ToolCall("1", name, arguments)])[0]
    finally:
        caller_name.reset(token)


@given(st.lists(st.uuids().map(str), min_size=1, max_size=12), st.integers(0, 12), st.data())
def test_a_handle_gives_its_own_id_or_none_after_any_restart_or_slip(ids, restart, data):
    before, after = Handles(), Handles(most=4)
    shown = {before.shorten(each): each for each in ids}
    after.shorten(" ".join(ids[restart:]))
    for handle, meant in shown.items():
        slipped = handle[:-1] + data.draw(st.sampled_from(["", "0", "77"]))
        for written in (handle, slipped):
            try:
                assert after.restore(written) == meant
            except ToolError as error:
                assert re.findall(r"ref-[\w-]+", str(error)) == [written]


def test_many_ids_share_no_handle():
    random = Random(1)
    ids = " ".join(str(UUID(int=random.getrandbits(128))) for _ in range(20_000))
    handles = set(Handles().shorten(ids).split())
    assert len(handles) == 20_000
    assert all(handle.startswith("ref-") for handle in handles)


def test_a_handle_is_unknown_to_another_caller():
    executor = Executor(with_lean_results([say], {"say": ResultRule(handles=True)}))
    secret = str(UUID(int=12345))
    handle = {"text": call_as("ana", executor, "say", {"text": secret}).text}
    assert call_as("luis", executor, "say", handle).failure == "invalid_arguments"
    assert call_as("ana", executor, "say", handle).value == secret


def test_a_page_is_unknown_to_another_caller():
    executor = Executor(with_lean_results([say], {"say": ResultRule(max_tokens=200)}))
    first = call_as("ana", executor, "say", {"text": json.dumps(list(range(500)))})
    following = re.search(r"{.*}", json.loads(first.text)["more"])[0]
    assert "There is no page" in call_as("luis", executor, "say", following).text
    assert json.loads(call_as("ana", executor, "say", following).text)["part"][0] > 0


def test_a_cached_result_answers_only_its_own_caller():
    ran = []
    whoami = tool(lambda: ran.append(1) or caller_name.get(), name="whoami", read_only=True)
    executor, callers = Executor([whoami], [Cache()]), ["ana", "luis", "ana", "luis"]
    assert [call_as(caller, executor, "whoami").text for caller in callers] == callers
    assert len(ran) == 2


def test_runs_that_no_host_ties_together_share_no_cache():
    users = iter(["ana", "luis", "eva", "bo"])
    whoami = tool(lambda: next(users), name="whoami", read_only=True)
    executor = Executor([whoami], [Cache()])
    assert [executor.run([ToolCall("1", "whoami")])[0].text for _ in "12"] == ["ana", "luis"]
    assert [Pipeline([whoami]).run(executor=executor).value for _ in "12"] == ["eva", "bo"]
