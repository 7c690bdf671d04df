import asyncio
import sys

import pytest

from toolhone import Catalog, Executor, InputError, ToolCall, ToolSpec, aload, load
from toolhone.core.errors import SourceError
from toolhone.core.loops import run_blocking
from toolhone.plan.lock import Lock
from toolhone.plan.output import PlanOutput
from toolhone.schema.validate import SchemaTool

NOTES = """
    from toolhone import tool

    @tool(read_only=True)
    def read() -> str:
        return "{0} read"

    @tool
    def erase() -> str:
        return "{0} erased"
"""


class Servers:
    """Stands in for `connect`: a server named `down` fails, and the rest wait for each other."""

    def __init__(self, count, schema=None):
        self.open, self._together, self._schema = 0, asyncio.Barrier(count), schema or {}

    async def __call__(self, config):
        await asyncio.wait_for(self._together.wait(), 5)
        if config.name == "down":
            raise SourceError("did not start", source="down", remedy="Install it.")
        self.open += 1
        spec = ToolSpec("ping", input_schema={"type": "object"} | self._schema)
        return Catalog([SchemaTool(spec, config.name)], upstreams=[self])

    async def aclose(self):
        self.open -= 1


@pytest.fixture
def config(write):
    return write("mcp.json", {"mcpServers": {n: {"command": n} for n in ("a", "down", "b")}})


def texts(catalog, *names):
    return [result.text for result in Executor(catalog).run([ToolCall(n, n) for n in names])]


def test_a_failure_names_the_remedy_and_leaves_nothing_open(config):
    servers = Servers(3)
    with pytest.raises(SourceError) as raised:
        run_blocking(aload(config, connect=servers))
    assert str(raised.value) == (
        "source 'down': did not start. Install it.\nTo go on without it, add --skip-source down"
    )
    assert servers.open == 0


def test_when_not_strict_the_rest_load(config):
    servers = Servers(3)
    with run_blocking(aload(config, "gone.py", strict=False, connect=servers)) as catalog:
        assert catalog.names == ["a_ping", "b_ping"]
        assert [error.source for error in catalog.failures] == ["down", "gone"]
        assert servers.open == 2
    assert servers.open == 0


def test_a_required_server_fails_even_so(write):
    path = write("mcp.json", {"mcpServers": {"down": {"command": "x", "required": True}}})
    with pytest.raises(SourceError, match="did not start"):
        run_blocking(aload(path, strict=False, connect=Servers(1)))


def test_skipping_an_unknown_source_is_an_error(config):
    with pytest.raises(InputError, match=r"no source named 'dwon' to skip\. Did you mean 'down'"):
        load(config, skip=["dwon"])


def test_a_live_servers_schema_is_made_standard_and_checked(config):
    servers = Servers(1, {"type": "dict", "properties": {"x": {"type": "float"}}})
    [ping] = run_blocking(aload(f"{config}:a", connect=servers))
    assert ping.spec.input_schema == {"type": "object", "properties": {"x": {"type": "number"}}}
    with pytest.raises(ValueError, match="not of type"):
        ping.prepare({"x": "high"})


def test_a_plan_is_applied_with_paths_from_its_own_folder(write):
    write("app/notes.py", NOTES.format("a"))
    write("app/plan.yaml", "sources: [notes.py]\nedits:\n  - {rename: read, to: open}")
    catalog = load("app/plan.yaml")
    assert (catalog.names, catalog.original.names) == (["open", "erase"], ["read", "erase"])


def test_a_plan_in_json_may_have_comments(write):
    write("notes.py", NOTES.format("a"))
    path = write(
        "plan.json", '{ // mine\n\t"sources": ["notes.py"], "edits": [{"hide": "erase"},]}'
    )
    assert load(path).names == ["read"]


def test_a_decimal_in_a_plans_arguments_is_not_guessed(write):
    with pytest.raises(InputError, match=r"plan\.yaml:3: .*in quotes"):
        load(write("plan.yaml", "sources:\n  - command: uvx\n    args: [--python, 3.10]"))


def test_beside_other_sources_a_plan_keeps_its_names_and_its_rules_to_itself(write):
    write("a.py", NOTES.format("a"))
    write("b.py", NOTES.format("b"))
    write("plan.yaml", "sources: [a.py]\npolicy: {read_only: true}\nlayout: search")
    catalog = load("b.py", "plan.yaml")
    assert catalog.names == list(catalog.routes) == ["b_read", "b_erase", "read"]
    assert catalog.original.names == ["b_read", "b_erase", "read", "erase"]
    assert catalog.layout.kind == "search"
    assert texts(catalog, "read", "b_read", "b_erase") == ["a read", "b read", "b erased"]
    denied = run_blocking(Executor(catalog).dispatch(catalog.original["erase"]))
    assert denied.failure == "denied"


def test_two_plans_that_clash_are_both_prefixed(write):
    for name in "ab":
        write(f"{name}.py", NOTES.format(name))
        write(f"{name}.yaml", f"sources: [{name}.py]\nedits: [{{rename: read, to: open}}]")
    catalog = load("a.yaml", "b.yaml")
    assert catalog.names == ["a_open", "a_erase", "b_open", "b_erase"]
    assert catalog.routes["b_read"].tool == "b_open"
    assert texts(catalog, "a_open", "b_open", "b_read") == ["a read", "b read", "b read"]


def test_a_plans_source_can_be_skipped(write):
    write("a.py", NOTES.format("a"))
    path = write("plan.yaml", "sources: [a.py, {name: git, command: no-such-program}]")
    catalog = load(path, skip=["git"])
    assert (catalog.names, catalog.failures) == (["read", "erase"], ())


@pytest.mark.parametrize("strict", [True, False])
def test_files_that_include_each_other_are_refused(write, strict):
    write("a.yaml", "sources: [sub/b.yaml]")
    write("sub/b.yaml", "sources: [../a.yaml]")
    with pytest.raises(InputError, match=r"would load itself: a\.yaml -> b\.yaml -> a\.yaml"):
        load("a.yaml", strict=strict)


@pytest.mark.parametrize(
    "words",
    [
        ["toolhone", "serve", "plan.yaml"],
        ["/opt/bin/python", "-m", "toolhone", "serve", "--layout", "search", "./plan.yaml"],
        ["uvx", "toolhone@0.1", "serve", "mcp.json"],
        ["sh", "-c", "exec toolhone serve 'plan.yaml'"],
    ],
)
def test_a_server_that_serves_its_own_config_is_refused(write, started, words):
    write("plan.yaml", "sources: [mcp.json]")
    entries = {"me": {"command": words[0], "args": words[1:]}, "git": {"command": "git"}}
    write("mcp.json", {"mcpServers": entries})
    with pytest.raises(InputError, match=r"would load itself.*--skip-source me"):
        started("mcp.json")
    assert list(started("mcp.json", skip=["me"])) == ["git"]


def test_a_gateway_for_another_plan_is_no_loop(write, started):
    write("plan.yaml", "sources: [{command: git}]")
    entry = {"command": "toolhone", "args": ["serve", "plan.yaml"]}
    assert list(started(write("mcp.json", {"mcpServers": {"gateway": entry}}))) == ["gateway"]


def test_a_loop_hidden_in_a_script_stops_at_the_second_turn(write):
    write("start.py", "from toolhone.cli.main import main\nexit(main(['export', 'mcp.json']))")
    entry = {"command": sys.executable, "args": ["start.py"]}
    with pytest.raises(InputError, match="would load itself"):
        load(write("mcp.json", {"mcpServers": {"me": entry}}))


def plan_with_profiles(write, policy="{}"):
    return write(
        "toolhone.yaml",
        f"""
        version: 1
        sources: [{{name: shop, command: shop}}, {{name: down, command: down}}]
        policy: {policy}
        profiles: {{support: {{sources: [shop]}}}}
        """,
    )


def test_a_profile_starts_only_its_own_servers(write):
    servers = Servers(1)
    catalog = asyncio.run(aload(plan_with_profiles(write), connect=servers, profile="support"))
    assert [tool.source for tool in catalog] == ["shop"]
    assert servers.open == 1 and not catalog.failures


def test_a_rule_on_a_prefixed_name_holds_in_a_profile_without_the_clash(write):
    plan = plan_with_profiles(write, "{deny: [shop_ping]}")
    assert not asyncio.run(aload(plan, connect=Servers(1), profile="support")).names


@pytest.mark.parametrize("option", [{"profile": "support"}, {"locked": True}])
def test_a_profile_or_a_lock_is_refused_for_what_is_not_a_plan(write, option):
    with pytest.raises(InputError, match="'notes' is not a plan"):
        load(plan_with_profiles(write), write("notes.py", NOTES.format("a")), **option)


def test_a_locked_plan_loads_with_no_source(write):
    notes = write("notes.py", NOTES.format("a"))
    path = write("toolhone.yaml", "version: 1\nsources: [{path: notes.py}]\nedits: [{hide: erase}]")
    with pytest.raises(InputError, match="plan accept"):
        load(path, locked=True)
    file = PlanOutput(path)
    file.write(file.plan, Lock({tool.spec.name: tool for tool in load(notes)}))
    notes.unlink()
    assert list(load(path, locked=True).names) == ["read"]
