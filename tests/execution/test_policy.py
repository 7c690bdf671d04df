import pytest

from toolhone import Catalog, Executor, ToolCall, tool
from toolhone.execution import Approval, Policy, restrict
from toolhone.plan import Plan, apply_plan
from toolhone.plan.edits import Merge


@pytest.fixture
def deleted():
    return []


@pytest.fixture
def notes(deleted):
    @tool(read_only=True)
    def note_get(id: int):
        return f"note {id}"

    @tool
    def note_list():
        return []

    @tool(destructive=True)
    def note_delete(id: int):
        deleted.append(id)

    @tool(read_only=True)
    def tidy():
        return note_delete.invoke({"id": 1})

    members = {"get": "note_get", "list": "note_list", "delete": "note_delete"}
    tools = (each.relabelled(source="crm") for each in (note_get, note_list, note_delete, tidy))
    return apply_plan(
        Plan(edits=[Merge(merge="note", members=members, force=True)]), Catalog(tools)
    )


DELETIONS = [
    ToolCall("merged", "note", {"action": "delete", "id": 1}),
    ToolCall("old name", "note_delete", {"id": 1}),
    ToolCall("nested", "tidy"),
]


@pytest.mark.parametrize(
    ("policy", "values"),
    [
        (Policy(read_only=True), ["get"]),  # note_list only looks like a read
        (Policy(deny=["*_delete"]), ["get", "list"]),
        (Policy(deny=["crm/note_delete"]), ["get", "list"]),
        (Policy(allow=["note_list", "tidy"]), ["list"]),
        (Policy(allow=["note", "tidy"], deny=["note_delete"]), ["get", "list"]),
    ],
)
def test_a_refused_operation_cannot_be_reached_any_way(notes, deleted, policy, values):
    catalog = restrict(notes, policy)
    assert catalog["note"].spec.parameters["action"]["enum"] == values
    assert "note_delete" not in catalog.routes
    assert all(result.is_error for result in Executor(catalog).run(DELETIONS))
    assert deleted == []


def test_hints_follow_the_members_that_are_left(notes):
    assert notes["note"].spec.hints.destructive is True
    assert restrict(notes, Policy(read_only=True))["note"].spec.hints.read_only is True


def test_denying_a_merged_tool_denies_its_operations(notes):
    assert list(restrict(notes, Policy(deny=["note"])).routes) == ["tidy"]


def test_approval_is_asked_for_each_valid_write(notes, deleted):
    asked = []

    def approve(request):
        asked.append((request.call_id, request.tool, request.operation, request.risk))
        return True if request.call_id == "merged" else "Ask the owner first."

    others = [ToolCall("read", "note", {"action": "get", "id": 1}), ToolCall("bad", "note_delete")]
    results = Executor(notes, [Approval(approve)]).run([*DELETIONS, *others])
    assert [r.failure for r in results] == [None, "denied", "denied", None, "invalid_arguments"]
    assert "Ask the owner first." in results[1].text
    assert len(asked) == 3
    assert ("merged", "note", "note_delete", "destructive") in asked
    assert deleted == [1]
