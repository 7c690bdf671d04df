"""What a model learns from the search tool: its description, results, lists and refusals."""

import json

import pytest

from toolhone import Catalog, Executor, ToolCall, load, tool
from toolhone.core import rent
from toolhone.core.catalog import Layout, Precedent
from toolhone.core.errors import SourceError
from toolhone.execution import Policy, restrict
from toolhone.search import present

SERVERS = {
    "github": {
        "create_issue": "Create an issue in a GitHub repository.",
        "list_issues": "List the issues of a repository. Closed ones too.",
        "get_pull_request": "Get a pull request.",
        "merge_pull_request": "Merge a pull request.",
    },
    "biblioteca": {
        "buscar_articulo": "Busca un artículo por su título.",
        "borrar_articulo": "Borra un artículo.",
    },
    "chat": {"post_message": "Post a message.", "echo": "Repeat a message."},
}


@tool
def anything() -> str:
    """Stands in."""
    return "Done."


def catalog_of(servers=SERVERS, **layout):
    tools = [
        anything.relabelled(source=source, name=name, description=description)
        for source, own in servers.items()
        for name, description in own.items()
    ]
    return Catalog(tools, layout=Layout("search", **layout))


def result_of(catalog, **arguments):
    return Executor(present(catalog)).run([ToolCall("1", "search_tools", arguments)])[0]


def search(catalog, **arguments):
    return json.loads(result_of(catalog, **arguments).text)


def names(answer):
    return [each["name"] for each in answer["tools"]]


def test_it_names_each_source_and_what_it_is_about(snapshot):
    assert present(catalog_of()).specs[0].to_mcp() == snapshot


def test_the_list_does_not_depend_on_the_order_of_loading():
    backwards = dict(reversed(SERVERS.items()))
    assert present(catalog_of(backwards)).specs == present(catalog_of()).specs


def test_it_says_nothing_of_what_a_policy_hides():
    allowed = restrict(catalog_of(), Policy(deny=["github/*"]))
    told = present(allowed).specs[0].description + result_of(allowed).text
    assert "chat" in told
    assert "github" not in told and "issue" not in told


def test_the_description_stays_short_with_very_many_sources():
    many = {f"server{n}": {f"get_thing{n}": "Get an invoice."} for n in range(300)}
    shown = present(catalog_of(many))
    assert "and 240 more" in shown.specs[0].description
    assert rent(shown.specs) < 700


def test_the_list_for_the_public_catalogs_is_under_600_tokens(shared_data):
    files = sorted(shared_data.glob("catalogs/*.json"))
    shown = present(load(*files).replace(layout=Layout("search")))
    assert all(f"{file.stem} (" in shown.specs[0].description for file in files)
    assert rent(shown.specs) < 600


def test_a_result_carries_its_source():
    (found,) = search(catalog_of(), query="merge a pull request", limit=1)["tools"]
    assert (found["name"], found["source"]) == ("merge_pull_request", "github")


def test_a_search_keeps_to_the_source_given():
    found = search(catalog_of(), query="post a message on an issue", source="GitHub")["tools"]
    assert {each["source"] for each in found} == {"github"}


def test_without_a_query_it_lists_a_source_or_the_sources(snapshot):
    assert [search(catalog_of(), source="github"), search(catalog_of())] == snapshot


def test_a_source_that_is_unknown_or_down_is_said_to_be():
    catalog = catalog_of().replace(failures=[SourceError("it did not start", source="db")])
    assert "biblioteca, chat, db, github" in result_of(catalog, source="jira").text
    down = result_of(catalog, query="rows", source="db")
    assert down.is_error and "db is not available" in down.text


@pytest.mark.parametrize(
    ("query", "absent"),
    [
        ("create a jira ticket", "jira"),
        ("crea una incidencia en Jira", "Jira"),
        ("post a message to Slack", "Slack"),
        ("create a github issue", None),
        ("create a github issue for the jira import", None),
        ("create an issue about jira", None),
        ("post a message 'Jira is down'", None),
        ("create an issue in acme/jira-tools", None),
    ],
)
def test_it_says_when_a_service_that_is_asked_for_is_not_here(query, absent):
    note = search(catalog_of(), query=query).get("note")
    assert f"Nothing fits well: no tool here mentions {absent}." in note if absent else not note


def test_a_service_that_only_a_description_mentions_is_here():
    servers = SERVERS | {"tracker": {"new_ticket": "Create a Jira ticket."}}
    answer = search(catalog_of(servers), query="create a jira ticket")
    assert "note" not in answer and names(answer)[0] == "new_ticket"


@pytest.mark.parametrize(
    "query",
    [
        "echo list_issues borrar_articulo some-server",
        "select:echo,list_issues,borrar_articulo",
        "mcp__chat__echo github.list_issues biblioteca/borrar_articulo",
        "to merge a pull request I need `echo`, list_issues and then borrar_articulo, please",
    ],
)
def test_every_tool_that_a_search_names_is_given_whatever_the_limit(query):
    found = names(search(catalog_of(), query=query, limit=2))
    assert set(found) == {"echo", "list_issues", "borrar_articulo"}


def with_solved(**layout):
    solved = [
        Precedent("land my pull request", (("list_issues", {}), ("merge_pull_request", {}))),
        Precedent("say that the pull request landed", (("post_message", {}),)),
    ]
    return catalog_of(**layout).replace(precedents=solved)


def test_precedents_come_with_the_results_and_so_do_their_tools():
    answer = search(with_solved(precedents=2), query="land the pull request", limit=3)
    assert set(answer["solved_requests"]) == {
        '- "land my pull request" → list_issues → merge_pull_request',
        '- "say that the pull request landed" → post_message',
    }
    assert set(names(answer)) == {"list_issues", "merge_pull_request", "post_message"}
    assert "solved_requests" not in search(with_solved(), query="land the pull request")


def test_precedents_keep_to_the_limit_the_source_and_the_policy():
    catalog, query = with_solved(precedents=2), "land my pull request"
    assert len(names(search(catalog, query=query, limit=1))) == 1
    assert "post_message" not in result_of(catalog, query=query, source="github").text
    told = result_of(restrict(catalog, Policy(deny=["list_issues"])), query=query).text
    assert "post_message" in told
    assert "list_issues" not in told and "land my" not in told
