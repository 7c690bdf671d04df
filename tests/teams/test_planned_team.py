import json

import pytest

from toolhone import InputError, ToolCall, load
from toolhone.models import ScriptedModel
from toolhone.teams import langgraph_team, members_of, planned_team

TEAM = """
edits: [{merge: rooms, members: {list: list_rooms, quote: get_quote}}]
team:
  pattern: %s
  specialists:
    booking: {description: Rooms and their prices., tools: [list_rooms, get_quote, book_*]}
"""
QUOTE = {"action": "quote", "room": "Focus", "tier": "pro", "hours": 3}


@pytest.fixture
def planned(repo, tmp_path):
    def with_pattern(pattern="supervisor"):
        source = json.dumps(str(repo / "examples/reservo/tools.py"))
        (tmp_path / "plan.yaml").write_text(f"sources: [{source}]{TEAM % pattern}")
        return load(tmp_path / "plan.yaml")

    return with_pattern


def test_a_specialist_is_described_by_all_its_tools_and_the_rest_stay_with_the_lead(planned):
    [booking], rest = members_of(planned())
    assert booking.description == "Rooms and their prices. Its tools: rooms, book_room."
    assert rest.names == ["search_docs"]


def test_the_plans_team_runs_and_goes_on_with_its_conversation(planned):
    ask = ToolCall("1", "booking_agent", {"request": "Quote Focus pro 3h"})
    model = ScriptedModel([ask, ToolCall("2", "rooms", QUOTE), "6000", "6000 cents.", "Yes."])
    team = planned_team(model, planned(), system="Be brief.")
    run = team.run("Quote Focus pro 3h")
    assert "6000" in model.requests[2].last.tool_results[0].text
    assert [spec.name for spec in model.requests[0].tools] == ["search_docs", "booking_agent"]
    assert team.run("Sure?", after=run).text == "Yes."
    assert model.requests[-1].messages[0].text == "Quote Focus pro 3h"
    assert all(request.system.startswith("Be brief.") for request in model.requests)


@pytest.mark.parametrize("pattern", ["pipeline", "fan_out", "handoff", "blackboard"])
def test_without_a_lead_no_tool_and_no_earlier_turn_is_lost(planned, pattern):
    model = ScriptedModel(lambda request: "Noted.")
    team = planned_team(model, planned(pattern))
    assert [agent.name for agent in team.agents] == ["booking_agent", "others_agent"]
    team.run("And now?", after=team.run("I am Ana."))
    assert "I am Ana." in model.requests[-1].messages[0].text


def test_the_team_runs_as_langgraph_agents_under_the_hosts_guards(planned):
    from langchain.agents.middleware import wrap_tool_call
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Model(GenericFakeChatModel):
        def bind_tools(self, *given, **named):
            return self

    seen = []

    @wrap_tool_call
    def guard(request, handler):
        seen.append(result := handler(request))
        return result

    def calling(name, arguments):
        return AIMessage("", tool_calls=[{"id": name, "name": name, "args": arguments}])

    replies = [
        calling("booking_agent", {"request": "Quote"}),
        calling("rooms", QUOTE),
        "Six.",
        "6!",
    ]
    graph = langgraph_team(Model(messages=iter(replies)), planned(), middleware=[guard])
    assert graph.invoke({"messages": [("user", "Quote")]})["messages"][-1].text == "6!"
    assert "6000" in seen[0].text and seen[1].text == "Six."


def test_a_plan_without_a_team_says_how_to_get_one(repo):
    with pytest.raises(InputError, match="split PLAN --write"):
        planned_team(ScriptedModel([]), load(repo / "examples/reservo/tools.py"))


def test_a_misspelt_tool_is_told_and_a_pipeline_keeps_its_steps(planned, tmp_path, caplog):
    planned()
    plan = tmp_path / "plan.yaml"
    pipeline = "pipelines: {all_rooms: {description: Rooms., steps: [list_rooms]}}\n"
    plan.write_text(plan.read_text().replace("get_quote, book", "get_qote, book") + pipeline)
    model = ScriptedModel([ToolCall("1", "all_rooms", {}), "Done."])
    planned_team(model, load(plan)).run("Which rooms?")
    assert "'get_qote' is no operation" in caplog.text and "get_quote" in caplog.text
    assert "Focus" in model.requests[1].last.tool_results[0].text
