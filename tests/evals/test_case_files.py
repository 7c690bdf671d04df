import json

import pytest

from toolhone import load
from toolhone.core.errors import InputError
from toolhone.evals import Case, read_cases, split_cases
from toolhone.evals.case_files import cases_text
from toolhone.evals.cases import ExpectedCall

CLEAN = [
    Case("¿Lloverá, o no?", ("get_weather",)),
    Case("price and recipe", ("get_price", "get_recipe")),
    Case("hello"),
]
RECORDS = [
    '{"query": "¿Lloverá, o no?", "expected": "get_weather"}',
    '{"query": "price and recipe", "expected": ["get_price", "get_recipe"]}',
    '{"query": "hello", "expected": []}',
]
CSV = (
    'query,expected\n"¿Lloverá, o no?",get_weather\nprice and recipe,get_price|get_recipe\nhello,\n'
)
FORMS = {
    "lines.jsonl": "\n\n".join(RECORDS),
    "lines.txt": "\n".join(RECORDS),
    "list.json": f"[ // cases\n{','.join(RECORDS)},]",
    "wrapped.json": f'{{"version": 1, "Cases": [{",".join(RECORDS)}]}}',
    "plain.yaml": """
- {query: "¿Lloverá, o no?", expected: get_weather}
- Query: price and recipe
  Expected: [get_price, get_recipe]
- {query: hello, expected: []}
""",
    "promptfooconfig.yaml": """
prompts: ["{{ask}}"]
tests:
  - vars: {ask: "¿Lloverá, o no?"}
    assert: [{type: equals, value: get_weather}, {type: latency, threshold: 9}]
  - vars: {ask: price and recipe}
    assert: [{type: contains, value: get_price}, {type: contains, value: get_recipe}]
  - vars: {query: hello, expected: none}
""",
    "plain.csv": CSV,
    "excel.csv": "sep=;\nMy cases;;\n;;\n Id ; QUERY ; Expected Tool \n1;¿Lloverá, o no?; "
    'get_weather\n;;\n2;price and recipe;"get_price; get_recipe"\n3;hello;none\n',
    "tabs.tsv": "Consulta\tHerramienta\n¿Lloverá, o no?\tget_weather\n"
    'price and recipe\t["get_price", "get_recipe"]\nhello\t[]\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_cases(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(FORMS[name].replace("\n", "\r\n").encode(encoding))
    assert read_cases(tmp_path / name) == CLEAN


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", RECORDS[0] + '\n\n{"query": "x", "expected": "get_wether"}',
         r"a.jsonl:3: there is no tool named 'get_wether'. Did you mean 'get_weather'"),
        ("a.json", f'[\n{RECORDS[0]},\n{{"query": "x", "expected": "zzz"}}]', r":3: .*nearest is"),
        ("a.yaml", "- {query: a, expected: []}\n- {query: b, expeted: []}", ":2: .*'expected'"),
        ("a.jsonl", '{"query": "x"}', ":1: this case has no 'expected'"),
        ("a.jsonl", '{"query": " ", "expected": []}', "has no request"),
        ("a.jsonl", '{"query": "x", "expected": [3]}', "not a tool's name"),
        ("a.jsonl", '{"query": "x", "expected": [], "split": "tset"}', "train, dev or test"),
        ("a.jsonl", '{"query": "x", "expected": [], "version": 2}', "Upgrade toolhone"),
        ("a.jsonl", '{"query": "x", "expected": [], "arguments": {"a": 1}}', "which operation"),
        ("a.jsonl", "", "holds no cases"),
        ("a.csv", "query,expected\nrain, or not,get_weather\n", ":2: .*double quotes"),
        ("a.csv", 'query,expected\n"rain,get_weather\nsun,get_weather\n', ":2: .*not closed"),
        ("a.csv", "query,expected\nrain\n", ":2: .*ends before"),
        ("a.csv", "rain,get_weather\n", "no header row"),
        ("a.yaml", "- vars: {query: a}", ":1: .*does not name a tool"),
        ("a.yaml", "tests: file://a.yaml", "includes itself"),
    ],
)  # fmt: skip
def test_a_mistake_is_named_with_its_line(tmp_path, catalog, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_cases(tmp_path / name, catalog)


def test_promptfoo_includes_defaults_and_lists_of_requests(tmp_path):
    (tmp_path / "more.csv").write_text("query,__expected\nc,equals: get_price\n")
    (tmp_path / "config.yaml").write_text(
        "defaultTest: {assert: [{type: contains-any, value: [x, y]}]}\n"
        "tests:\n  - vars: {query: [a, b]}\n  - file://more.csv\n"
    )
    assert read_cases(tmp_path / "config.yaml") == [
        Case("a", any_of=("x", "y")),
        Case("b", any_of=("x", "y")),
        Case("c", ("get_price",)),
    ]


def test_names_may_be_the_source_s_or_the_plan_s(tmp_path, merged):
    specs = [
        {"name": name, "inputSchema": {"type": "object"}} for name in ("math.sum", "no", "none")
    ]
    (tmp_path / "specs.json").write_text(json.dumps({"tools": specs}))
    (tmp_path / "a.yaml").write_text(
        "- {query: a, expected: [math.sum, no]}\n- {query: b, expected: none}"
    )
    cases = read_cases(tmp_path / "a.yaml", load(tmp_path / "specs.json"))
    assert [case.expected for case in cases] == [("math_sum", "no"), ("none",)]

    (tmp_path / "b.csv").write_text("query,expected\na,mail\nb,get_price\n")
    cases = read_cases(tmp_path / "b.csv", merged)
    assert [case.expected for case in cases] == [("send_mail",), ("get_price",)]
    (tmp_path / "c.csv").write_text("query,expected\na,look_up\n")
    with pytest.raises(InputError, match="could be any of get_weather, get_price"):
        read_cases(tmp_path / "c.csv", merged)


def test_the_stored_sample_opens_and_is_written_back_the_same(repo, tmp_path):
    sample = repo / "tests/formats/cases-v1.jsonl"
    cases = read_cases(sample)
    arguments = (ExpectedCall("get_weather", {"city": ["Oslo"], "days": ["", 1]}),)
    assert cases[0] == Case(
        "Rain in Oslo?", ("get_weather",), ("get_forecast",), None, arguments, "test", "model"
    )
    (tmp_path / "again.jsonl").write_text(cases_text(cases))
    assert (tmp_path / "again.jsonl").read_text() == sample.read_text()


@pytest.mark.parametrize("name", ["bfcl-parallel-multiple", "home-assistant-es"])
def test_public_sets_load_against_their_tools(shared_data, name):
    folder = shared_data / "selection" / name
    catalog = load(folder / "tools.json")
    cases = read_cases(folder / "cases.jsonl", catalog)
    assert len(cases) == len((folder / "cases.jsonl").read_text().splitlines())
    assert {name for case in cases for name in case.expected} <= set(catalog.names)


@pytest.mark.parametrize("example", ["magallanes", "servers"])
def test_each_example_holds_out_at_least_forty_cases(repo, example):
    assert len(split_cases(read_cases(repo / "examples" / example / "cases.jsonl")).test) >= 40


SAID = [{"role": "user", "content": 'Pide "té", ¿sí?'}, {"role": "assistant", "content": "¿Ya?"}]
CELL = '"' + json.dumps(SAID).replace('"', '""') + '"'
WITH_HISTORY = Case("sí", ("order",), history=(("user", 'Pide "té", ¿sí?'), ("assistant", "¿Ya?")))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", json.dumps({"id": 1, "query": "sí", "expected": "order", "history": SAID})),
        ("a.yaml", f"- query: sí\n  expected: order\n  History: {json.dumps(SAID)}"),
        ("a.csv", f"consulta;esperado;historial\nsí;order;{CELL}"),
        ("a.yaml", json.dumps([{"vars": {"query": "sí", "expected": "order", "history": SAID}}])),
    ],
)
def test_history_is_read_in_every_format_and_written_back(tmp_path, caplog, name, text):
    (tmp_path / name).write_text(text)
    assert read_cases(tmp_path / name) == [WITH_HISTORY]
    (tmp_path / "out.jsonl").write_text(cases_text([WITH_HISTORY]))
    assert read_cases(tmp_path / "out.jsonl") == [WITH_HISTORY]
    assert not caplog.records


@pytest.mark.parametrize("history", ["hola", ["hola"], {"role": "user"}, [{"role": "bot2"}]])
def test_a_history_of_another_shape_is_refused(tmp_path, history):
    (tmp_path / "a.jsonl").write_text(json.dumps({"query": "a", "tool": [], "history": history}))
    with pytest.raises(InputError, match=r"a.jsonl:1: .*'history'"):
        read_cases(tmp_path / "a.jsonl")


def test_what_is_ignored_gets_one_warning(tmp_path, caplog):
    parts = {"role": "Human", "content": [{"type": "text", "text": "hola"}]}
    history = [{"role": "system", "content": "x"}, parts, {"role": "ai", "tool_calls": [{}]}]
    extras = [{"id": 1}, {"histroy": []}, {"histroy": [], "context": "x", "history": history}]
    lines = [json.dumps({"query": "a", "expected": []} | each) for each in extras]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    assert read_cases(tmp_path / "a.jsonl")[2].history == (("user", "hola"),)
    assert caplog.messages == [
        f"{tmp_path}/a.jsonl:2: 'histroy', 'context', a system message in 'history', a tool's call "
        "in 'history' are ignored. Did you mean 'history'?"
    ]


def test_a_request_from_macos_or_a_web_page_is_the_one_that_was_typed(tmp_path):
    (tmp_path / "a.csv").write_text("query,expected\nel\xa0an\u0303o,none\n")
    assert read_cases(tmp_path / "a.csv") == [Case("el año")]
