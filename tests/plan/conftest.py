import pytest

from toolhone import Catalog, Executor, Hints, ToolCall, ToolSpec
from toolhone.plan import apply_plan, read_plan
from toolhone.schema.validate import SchemaTool


class Echo(SchemaTool):
    """Answers with its own name and the arguments that reached it."""

    async def execute(self, prepared):
        return [self.spec.name, prepared]


@pytest.fixture(scope="session")
def echo():
    def make(name, required="", *, source="desk", read_only=True, schema=None, **types):
        schema = schema or {
            "type": "object",
            "properties": {key: {"type": kind} for key, kind in types.items()},
            "required": required.split(),
            "additionalProperties": False,
        }
        spec = ToolSpec(name, f"Does {name}.", schema, hints=Hints(read_only=read_only))
        return Echo(spec, source)

    return make


@pytest.fixture
def desk(echo):
    return Catalog(
        [
            echo("find_by_title", "title", title="string", limit="integer"),
            echo("find_by_year", "year", year="integer"),
            echo("get_owner", "id", id="integer"),
            echo("get_state", "id", id="integer"),
            echo("ticket_delete", "id", id="integer", read_only=None),
            echo("old_find", "text", text="string"),
        ]
    )


@pytest.fixture
def plan_of(tmp_path):
    def read(text):
        (tmp_path / "plan.yaml").write_text(text, encoding="utf-8")
        return read_plan(tmp_path / "plan.yaml")

    return read


@pytest.fixture
def curated(desk, plan_of):
    return lambda edits: apply_plan(plan_of(f"edits:\n{edits}"), desk)


@pytest.fixture(scope="session")
def call():
    return lambda catalog, name, /, **sent: Executor(catalog).run([ToolCall("c", name, sent)])[0]
