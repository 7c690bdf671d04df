import json

import pytest

from toolhone import InputError
from toolhone.evals import Case, read_cases

TIDES = [{"type": "tool-call-f1", "value": ["tides"]}]
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Tide at {{port}}?"},
]


@pytest.fixture
def read(tmp_path):
    def cases(config, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        (tmp_path / "promptfooconfig.yaml").write_text(json.dumps(config, indent=1))
        return read_cases(tmp_path / "promptfooconfig.yaml")

    return cases


@pytest.mark.parametrize(
    ("assertions", "expected"),
    [
        ([{"type": "tool-call-f1", "value": "a, b"}, {"type": "contains", "value": "Vigo"}], "ab"),
        ([{"type": "tool-call-f1", "value": []}], ""),
        ([{"type": "trajectory:tool-used", "value": {"name": "a", "min": 1}}], "a"),
        ([{"type": "trajectory:tool-sequence", "value": {"steps": ["b", {"name": "a"}]}}], "ba"),
        ([{"type": "javascript", "value": "output[0].function.name === 'a'"}], "a"),
        ([{"type": "assert-set", "assert": [{"$ref": "#/assertionTemplates/usual"}]}], "b"),
        ([{"type": "equals", "value": "{{wanted}}"}], "b"),
        (
            [
                {"type": "equals", "value": "a", "transform": "output[0].function.name"},
                {"type": "equals", "value": "Vigo", "transform": "output[0].function.arguments.x"},
                {"type": "not-tool-call-f1", "value": ["b"]},
            ],
            "a",
        ),
    ],
)
def test_an_assertion_on_tools_gives_the_label(read, assertions, expected):
    usual = {"usual": {"type": "tool-call-f1", "value": "b"}}
    test = {"vars": {"query": "x", "wanted": "b"}, "assert": assertions}
    assert read({"assertionTemplates": usual, "tests": [test]}) == [Case("x", tuple(expected))]


def test_an_assertion_on_arguments_gives_them(read):
    match = {"type": "trajectory:tool-args-match", "value": {"name": "a", "args": {"n": [1]}}}
    (case,) = read({"tests": [{"vars": {"query": "x"}, "assert": [match]}]})
    assert (case.expected, case.arguments) == (("a",), (("a", {"n": [[1]]}),))


@pytest.mark.parametrize(
    ("prompts", "history"),
    [
        (["Tide at {{ port }}?"], ()),
        ([{"raw": "Tide at {{port}}{% if day %} on {{day}}{% endif %}?", "label": "a"}], ()),
        ("file://prompt.txt", ()),
        ({"prompt.txt": "first"}, ()),
        (["file://chat.json"], (("user", "Hi"), ("assistant", "Hello"))),
        (["file://chat.yaml"], (("user", "Hi"), ("assistant", "Hello"))),
    ],
)
def test_the_request_is_the_prompt_filled_in(read, prompts, history):
    tests = [{"vars": {"port": ['"A" & Ñ', "file://port.txt"], "unused": ["a", "b"]}}]
    files = {"prompt_txt": "Tide at {{port}}?\n", "port_txt": "Cork\n"}
    files |= dict.fromkeys(("chat_json", "chat_yaml"), json.dumps(CHAT))
    assert read(
        {"prompts": prompts, "defaultTest": {"assert": TIDES}, "tests": tests}, **files
    ) == [
        Case('Tide at "A" & Ñ?', ("tides",), history=history),
        Case("Tide at Cork?", ("tides",), history=history),
    ]


def test_included_tests_and_scenarios_get_the_configs_prompt_and_defaults(read):
    config = {
        "prompts": ["{{verb}} at {{input}}"],
        "defaultTest": "file://default.json",
        "tests": ["file://more.yaml", "file://more.csv", {"vars": "file://vars.yaml"}],
        "scenarios": [{"config": [{"vars": {"verb": "Ebb"}}], "tests": [{"vars": {"input": "E"}}]}],
    }
    cases = read(
        config,
        default_json=json.dumps({"vars": {"verb": "Tide"}, "assert": TIDES}),
        more_yaml="- vars: {input: A}",
        more_csv='input,__expected1,__expected2\nB,"tool-call-f1: x,y",is-json\n',
        vars_yaml="input: C",
    )
    assert [(case.query, case.expected) for case in cases] == [
        ("Tide at A", ("tides",)),
        ("Tide at B", ("x", "y")),
        ("Tide at C", ("tides",)),
        ("Ebb at E", ("tides",)),
    ]


@pytest.mark.parametrize(
    ("prompts", "warning"),
    [(["{{query}}", "Again: {{query}}"], "only the first"), (["file://a.py:make"], "a program")],
)
def test_a_prompt_that_is_not_used_gets_a_warning(read, caplog, prompts, warning):
    cases = read({"prompts": prompts, "tests": [{"vars": {"query": "x"}, "assert": TIDES}]})
    assert cases == [Case("x", ("tides",))]
    assert f"promptfooconfig.yaml:2: {warning}" in caplog.text


@pytest.mark.parametrize(
    ("prompts", "variables", "message"),
    [
        (["At {{port}}"], {"prot": "Vigo"}, "'port' is undefined"),
        (["file://a.py"], {"port": "Vigo"}, "has no request"),
        (["At {{port}}"], {"port": "file://make.py"}, "is a program"),
        ([], {"query": "file://make.js"}, "is a program"),
        ([], {"query": "file://gone.txt"}, "gone.txt: cannot be read"),
    ],
)
def test_a_request_that_cannot_be_known_is_never_guessed(read, prompts, variables, message):
    with pytest.raises(InputError, match=message):
        read({"prompts": prompts, "tests": [{"vars": variables, "assert": TIDES}]})
