import json
import sys
import tracemalloc

import pytest

from toolhone import Executor, ToolCall, load
from toolhone.core.jsontext import to_text
from toolhone.evals import Case
from toolhone.evals.runner import score_retrieval
from toolhone.execution.tracing import Tracer
from toolhone.execution.tracing.span import Span
from toolhone.learn import sequences
from toolhone.learn.job import learn
from toolhone.plan import read_plan
from toolhone.usage.readers import reader
from toolhone.usage.readers.own import transcripts_of

ORDER = ("get_order", {"id": 1})


def test_examples_come_from_runs_that_worked(use):
    use.run("Where is my  order?", ORDER)
    use.run("where is my order", ORDER)
    use.run("Where is my order?", ("get_user", {}))
    use.run("Show the last invoice", ORDER, failure="turn_limit")
    use.run("Yes, go ahead", ORDER)
    use.run("Already known words", ORDER)
    use.run("Refund the blue teapot", ORDER, ORDER, ("refund", {"id": 1}))
    use.run("Wipe the whole disk", ("wipe", {}))
    more = "examples: {get_order: [already known words]}\npolicy: {deny: [wipe]}\n"
    result = use.learnt(more, min_times=1)
    assert result["examples"] == {"get_order": ["Where is my order?"]}
    assert result["precedents"] == [
        {"request": "Refund the blue teapot", "calls": ("get_order", "refund")}
    ]


def test_a_search_is_learnt_with_the_call_that_answered_it(use):
    use.search("parcel whereabouts", "get_order")
    use.search("money back", "refund")
    use.call("refund", {}, failure="tool_error")
    use.call(*ORDER)
    use.call("refund", {})
    use.search("get_order", "get_order")
    use.call(*ORDER)
    use.search("weather forecast", "refund", fits=False)
    use.call(*ORDER)
    result = use.learnt(min_times=1)
    assert result["examples"] == {"get_order": ["parcel whereabouts"], "refund": ["money back"]}
    assert result["empty_searches"] == [{"query": "weather forecast", "times": 1}]


def test_a_search_that_missed_is_learnt_with_the_tool_that_was_found_in_the_end(use):
    use.declare("hset", description="Save a fact.")
    for _ in range(3):
        use.search("save a fact", "hset")
        use.search("", "create_entities")
        use.call("create_entities", {})
    assert use.learnt()["examples"] == {"create_entities": ["save a fact"]}


def test_only_words_that_recur_are_learnt_and_an_argument_is_masked(use):
    for number in range(9):
        use.run(f"Where is parcel P{number}?", ("get_order", {"id": f"P{number}"}))
    use.run("Where is the order?", ORDER)
    use.run("Where is the parcel of ana ruiz?", ORDER)
    use.run("Who am I?", ("get_user", {}))
    assert use.learnt()["examples"] == {
        "get_order": ["Where is parcel <id>?", "Where is the order?"]
    }


@pytest.mark.parametrize(
    "reaction", ["no, eso no, la habitación", "That's not what I asked", "Te has equivocado"]
)
def test_a_call_that_the_user_corrected_teaches_nothing_nor_does_the_correction(use, reaction):
    for number in range(3):
        use.run("Which room is it?", ("get_bill", {}), conversation=str(number))
        said = [["user", "Which room is it?"], ["assistant", "It is 80."]]
        use.run(reaction, ("get_room", {}), conversation=str(number), history=said, start=9e3)
    assert use.learnt()["examples"] == {}


def test_an_answer_to_a_question_teaches_nothing_unless_the_question_was_open(use):
    for _ in range(3):
        use.run("the one from last week", ("close", {}), history=[["assistant", "¿Cuál?"]])
        use.run("show the bill", ("get_bill", {}), history=[["assistant", "Anything else?"]])
    assert use.learnt()["examples"] == {"get_bill": ["show the bill"]}


def test_logs_become_cases_with_their_history_and_no_personal_value(cli, use):
    use.run(
        "Who am I? I am ana@example.com", ("get_user", {}, {"name": "Ana Ruiz"}), conversation="c"
    )
    said = [["user", "Who am I? I am ana@example.com"], ["assistant", "Ana Ruiz. Which order?"]]
    use.run("A-17", ("get_order", {"id": "A-17"}), conversation="c", history=said, start=9e3)
    use.run("Wipe it", ("wipe", {}))
    use.spans[-2]["failure"] = "denied"
    use.save()

    cases = cli("cases", use.plan, "--traces", use.trace, "--json").json["cases"]

    by_query = {case["query"]: case for case in cases}
    assert by_query.keys() == {"Who am I? I am <email>", "<id>"}
    assert by_query["<id>"]["expected"] == "get_order"
    assert "<name>. Which order?" in str(by_query["<id>"]["history"]) and "Ruiz" not in str(cases)


def test_secrets_reach_neither_the_plan_nor_the_report(cli, use, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "violetmoose")
    for request in (
        "Fetch my order using violetmoose",
        "Show the order, my password is hunter2",
        "Mira el pedido, la contraseña de Ana es girasol",
        "Order status with sk-proj-abcDEF123456789",
        "Open https://ana:opensesame@shop.test/orders now",
        "Order lookup, api_key=zebra77",
    ):
        use.run(request, ORDER)
    use.run("Log in as ana with tulip", ("log_in", {"password": "[redacted]"}))
    use.search("anything for violetmoose", fits=False)
    done = cli(*use.save(), "--accept", "--json", "--min-times", 1)
    everything = done.out + done.err + use.plan.read_text()
    secrets = ("violetmoose", "hunter2", "girasol", "abcDEF", "opensesame", "zebra77", "tulip")
    assert [secret for secret in secrets if secret in everything] == []
    assert "Show the order, my password is <secret>" in done.json["examples"]["get_order"]


def test_what_counting_shows(cli, use, snapshot):
    use.declare("get_moon")
    rows = [{"identifier": n, "description": "tea", "availability": True} for n in range(300)]
    for number in range(4):
        use.call("order_status", {}, failure="unknown_tool")
        use.call("get_order", {"id": number})
    for _ in range(3):
        use.call("list_stock", {}, rows, result_tokens=4200)
    use.call("get_price", {}, "once " * 9000, result_tokens=9000)
    use.call("get_rate", {}, parent_id="outer")
    use.call("get_price", {}, span_id="outer")
    use.call("wipe", {}, failure="denied")
    use.search("book a flight", fits=False)
    words = use.save("layout: search\npolicy: {deny: [wipe]}\n")
    result = cli(*words, "--json").json
    assert (result["unused"], result["pins"]) == (["get_moon"], ["get_order", "list_stock"])
    assert result["results"] == {"list_stock": {"max_tokens": 2000, "format": "markdown"}}
    assert result["chosen"] == ["pins:get_order", "pins:list_stock", "results:list_stock"]
    assert cli(*words).out.replace(str(use.plan), "plan.yaml") == snapshot
    cli(*words, "--only", "hide,rename", "--accept")
    assert load(use.plan).names == ["order_status", "list_stock", "get_price", "get_rate"]


def test_nothing_is_written_unless_asked_and_a_copy_works_anywhere(cli, use, tmp_path):
    for _ in range(3):
        use.run("Where is my order?", ORDER)
        use.run("Who am I here?", ("get_user", {}))
    words = use.save()
    assert cli("curate", use.plan, "-o", use.plan).code == 0
    before = use.plan.read_text()
    assert "+    - Where is my order?" in cli(*words).out
    for copy in (tmp_path / "copy.yaml", tmp_path / "far" / "copy.yaml"):
        copy.parent.mkdir(exist_ok=True)
        assert cli(*words, "-o", copy, "--without", "examples:get_user", "--locked").code == 0
        assert load(copy).examples == load(copy, locked=True).examples
        assert load(copy).examples == {"get_order": ["Where is my order?"]}
    assert cli(*words, "-o", use.plan).code == cli(*words, "-o", use.trace).code == 2
    assert "exists already" in cli(*words, "-o", tmp_path / "copy.yaml").err
    assert "Did you mean 'examples'" in cli(*words, "--only", "exmaples").err
    assert "is not a toolhone plan" in cli("learn", tmp_path / "tools.json", *words[2:]).err
    assert use.plan.read_text() == before
    cli(*words, "--accept")
    cli("curate", use.plan, "-o", use.plan)
    assert "# Ours." in use.plan.read_text() and "get_order" in read_plan(use.plan).examples
    assert cli(*words, "--json").json["diff"] == ""


def test_a_trace_without_content_or_of_other_tools_says_so(cli, use):
    use.declare("get_moon")
    use.call(*ORDER, result=None)
    del use.spans[0]["arguments"], use.spans[0]["result"]
    done = cli(*use.save(), "--json")
    assert (done.json["unused"], done.json["examples"]) == (["get_moon"], {})
    assert "--trace-content" in done.err
    use.spans[0]["name"] = "foreign"
    done = cli(*use.save(), "--json")
    assert done.json["unused"] == [] and "no call to this plan's tools" in done.err


def test_langgraph_runs_through_the_middleware(repo, tmp_path):
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    from toolhone.langchain import ToolhoneMiddleware

    class Model(GenericFakeChatModel):
        def bind_tools(self, *given, **named):
            return self

    plan, trace = repo / "examples/parcels/plan.yaml", tmp_path / "trace.jsonl"
    middleware = ToolhoneMiddleware(load(plan), middleware=[Tracer(trace, record=True)])
    for name, customer in (("ana", "C410"), ("ben", "C417"), ("cleo", "C424")):
        calls = [
            ToolCall("1", "find_customer", {"email": f"{name}@example.com"}),
            ToolCall("2", "get_open_order", {"customer_id": customer}),
        ]
        replies = [
            AIMessage("", tool_calls=[{"id": c.id, "name": c.name, "args": c.arguments}])
            for c in calls
        ]
        agent = create_agent(Model(messages=iter([*replies, "Done."])), middleware=[middleware])
        agent.invoke({"messages": [("user", f"What has {name}@example.com ordered?")]})
    result = learn(plan, [trace]).to_json()
    assert [each["name"] for each in result["composites"]] == ["get_open_order_by_email"]
    assert [each["request"] for each in result["precedents"]] == ["What has <email> ordered?"]


def test_memory_does_not_grow_with_unfinished_runs_or_new_sequences(use, monkeypatch):
    monkeypatch.setattr(reader, "MOST_WEIGHT", 25_000)
    monkeypatch.setattr(sequences, "_MOST_WEIGHT", 100_000)
    monkeypatch.setattr(sequences, "_SEQUENCES_KEPT", 100)
    for number in range(40):
        use.declare(f"get_{number}")
    use.save()
    catalog = load(use.plan)

    def peak(count):
        spans = (
            Span(
                name=f"get_{hash((n, 1)) % 40}",
                span_id=str(n),
                request_id=str(n // 3),
                start=n,
                result=f"{n:500}",
            )
            for n in range(count)
        )
        seen = sequences.Sequences(catalog)
        tracemalloc.start()
        try:
            for transcript in transcripts_of(spans):
                seen.add(*transcript.exchanges, is_accepted=True)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4000) < 4000 * 500 / 5  # a fifth of the results alone


def test_eval_judges_a_proposal_against_the_plan(cli, use, tmp_path):
    use.declare("get_user", description="Look someone up.")
    for number, thing in enumerate(("parcel", "box", "package") * 9):
        use.run(f"Track my {thing}", ("get_x1", {"user": f"user{number}"}))
    copy, cases = tmp_path / "copy.yaml", tmp_path / "cases.csv"
    assert "--against" in cli(*use.save("examples: {get_user: [who is this]}\n"), "-o", copy).out
    cases.write_text("query,expected\n" + "".join(f"track box {n},get_x1\n" for n in range(12)))
    result = cli("eval", copy, "--against", use.plan, "--cases", cases, "--json").json
    assert (result["before"]["layout"], result["verdict"], result["gained"]) == (
        "current",
        "better",
        12,
    )


def test_a_real_gateways_trace(repo, tmp_path):
    plan, trace = tmp_path / "plan.yaml", tmp_path / "trace.jsonl"
    plan.write_text(f"sources: ['{repo}/examples/parcels/shop.py:tools']\nlayout: search\n")
    words = ["-m", "toolhone", "serve", str(plan), "--trace", str(trace), "--trace-content"]
    entry = {"command": sys.executable, "args": words, "env": {"TOOLHONE_EMBEDDER": "none"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"gateway": entry}}))
    with load(tmp_path / "mcp.json") as gateway:

        def call(name, **arguments):
            given = {"name": name, "arguments": arguments}
            return Executor(gateway).run([ToolCall("", "call_read_tool", given)])[0].text

        gateway["search_tools"].invoke({"query": "horoscope"})
        call("get_horoscope")
        for name in ("ana", "ben", "cleo"):
            gateway["search_tools"].invoke({"query": "customer by email"})
            call("get_open_order", **json.loads(call("find_customer", email=f"{name}@example.com")))
    result = learn(plan, [trace]).to_json()
    assert result["examples"] == {"find_customer": ["customer by email"]}
    assert [each["name"] for each in result["composites"]] == ["get_open_order_by_email"]
    assert result["empty_searches"] == [{"query": "horoscope", "times": 1}]
    assert [each["name"] for each in result["unknown_names"]] == ["get_horoscope"]


def test_an_older_trace_tells_its_empty_searches_and_the_names_that_a_call_tool_missed(use):
    tools = [{"name": "get_order", "call_with": "call_read_tool"}]
    use.call("search_tools", {"query": "book a flight"}, {"note": "No match.", "tools": tools})
    use.call("call_read_tool", {"name": "order_status"}, failure="unknown_tool")
    use.call("call_write_tool", None, failure="unknown_tool")
    use.call("search_tools", {"query": "where is my parcel"}, {"tools": tools})
    use.call("get_order", {"id": 1})
    result = use.learnt(min_times=1)
    assert result["empty_searches"] == [{"query": "book a flight", "times": 1}]
    assert [each["name"] for each in result["unknown_names"]] == ["order_status"]
    assert result["examples"] == {"get_order": ["where is my parcel", "book a flight"]}


def test_a_pinned_first_step_brings_its_composite(cli, use):
    for number in range(100, 104):
        use.call("find_user", {"email": f"{number}@example.com"}, {"id": f"u{number}"})
        use.call("get_user", {"id": f"u{number}"})
    words = use.save("layout: search\n")
    assert "get_user_by_email" not in cli(*words, "--only", "pins", "--json").json["diff"]
    cli(*words, "--accept")
    # The composite does the work of get_user, whose pin would only raise the bill.
    assert load(use.plan).layout.pinned == ("get_user_by_email", "find_user")


def test_one_customer_who_insists_or_comes_back_leaves_no_name(use):
    use.declare("get_order", description="Busca un pedido.")
    for _ in range(3):
        use.run("soy maripaz y quiero mi factura", ("get_invoice", {}), conversation="one")
        use.run("Soy Eustaquio Zubizarreta, quiero mi pedido", ("get_order", {}))

    assert use.learnt()["examples"] == {"get_order": ["Soy <name>, quiero mi pedido"]}


WORDINGS = ["my order, {}", "show the order, {}", "{}, find the order"] * 3


@pytest.mark.parametrize(
    ("given", "result", "is_learnt"),
    [
        (lambda n: {"user": f"user{n}"}, "ok", True),
        (lambda n: {"user": "user1", "id": f"id{n}"}, "ok", False),
        (lambda n: {}, "ok", False),
        (lambda n: {"user": f"user{n}"}, {"note": "Lumbago"}, False),
    ],
)
def test_a_word_must_come_from_several_people_and_be_no_value(cli, use, given, result, is_learnt):
    for number, wording in enumerate(WORDINGS):
        use.run(wording.format("lumbago"), ("get_order", given(number), result))
    assert ("lumbago" in str(use.learnt()["examples"])) == is_learnt
    assert ("lumbago" in cli("cases", use.plan, "--traces", use.trace).out) == is_learnt


def test_cases_keep_no_word_of_one_person_and_say_what_they_left_out(cli, use):
    asked = [["assistant", "What is your password?"], ["user", "order"]]
    said = [*asked, ["assistant", "Uxue, your order is for insulin."]]
    use.run("show my order again, tulip", ORDER, history=said)
    use.run("order", ORDER, history=asked[:1])
    use.run("zubiri needs insulin", ORDER)
    use.run("show my order", ORDER, failure="turn_limit")
    use.save()

    done = cli("cases", use.plan, "--traces", use.trace, "--json")

    (case,) = done.json["cases"]
    assert case["query"] == "show my order again, <word>"
    assert [each["content"] for each in case["history"][1:]] == [
        "<secret>",
        "<word>, your order is for <word>.",
    ]
    assert "2 requests made mostly of words" in done.err and "1 request with a failure" in done.err


@pytest.mark.parametrize(
    ("result", "answer", "reaction", "is_learnt"),
    [
        ({"ok": True}, "Hecho.", None, True),
        ("Refunded", "Hecho.", "vale, gracias", True),
        ({"status": "paid"}, "Hecho. ¿Algo más?", "no, gracias", True),
        ("ok", "Hecho.", ("show the order", "get_order", "B"), True),
        *(("ok", "Hecho.", each, False) for each in ("no no no", "madre mía", "gracias, pero mal")),
        ("ok", "Hecho.", ("show the order", "get_order", "A"), False),
        ("ok", "Hecho.", ("refund the order", "refund", "B"), False),
        *((each, "Hecho.", None, False) for each in ("Permiso denegado", "Fuera de plazo")),
        ({"estado": "en revisión"}, "Hecho.", None, False),
        ({"code": 7}, "I couldn't do it.", None, False),
    ],
)
def test_a_write_teaches_only_if_all_went_well(use, result, answer, reaction, is_learnt):
    def exchange(request, name, key, result="ok", answer="Done."):
        call = {"id": name, "function": {"name": name, "arguments": {"id": key}}}
        said = [{"role": "user", "content": request}, {"role": "assistant", "tool_calls": [call]}]
        said += [{"role": "tool", "content": to_text(result)}]
        return [*said, {"role": "assistant", "content": answer}]

    use.declare("refund")
    use.declare("get_order")
    use.save()
    said = exchange("refund it today", "refund", "A", result, answer)
    if isinstance(reaction, tuple):
        said += exchange(*reaction)
    elif reaction:
        said += [{"role": "user", "content": reaction}, {"role": "assistant", "content": "Ah."}]
    use.trace.write_text(f"{json.dumps(said)}\n" * 3)

    examples = learn(use.plan, [use.trace]).to_json()["examples"]

    assert ("refund it today" in examples.get("refund", ())) == is_learnt


def test_what_would_raise_the_bill_is_taken_only_by_name(cli, use):
    for _ in range(3):
        use.run("Refund the order", ORDER, ("refund", {"id": 2}))
    words = [*use.save("layout: {precedents: 3}\n"), "--without", "composites", "--json"]
    result = cli(*words).json
    assert (result["chosen"], result["dearer"]) == ([], ["precedents:get_order+refund"])
    bill = cli(*words, "--only", "precedents").json["bill"]
    assert bill["after"] > bill["before"] == result["bill"]["after"]


def test_a_learnt_pipeline_saves_calls_is_not_unused_and_stands_for_its_first_step(cli, use):
    for number in range(100, 104):
        found = ("find_user", {"email": f"{number}@example.com"}, {"id": f"u{number}"})
        use.run("Show me", found, ("get_plan", {"id": f"u{number}"}))
    bill = cli(*use.save(), "--only", "composites", "--accept", "--json").json["bill"]
    assert bill["after"] < bill["before"]
    spent = cli("audit", use.plan, "--traces", use.trace, "--json").json["spending"]
    assert spent["unused"] == {"tools": [], "of": 2, "bill": 0}
    case = Case("get plan by email", ("find_user",))
    assert score_retrieval(load(use.plan), [case]).accuracy == 1


@pytest.mark.parametrize(("quoted", "rules"), [(3, {"get_log": {"max_tokens": 2000}}), (2999, {})])
def test_a_result_is_not_paged_if_the_model_went_on_to_use_its_end(use, quoted, rules):
    use.declare("get_log")
    use.save()
    call = {"id": "a", "function": {"name": "get_log", "arguments": "{}"}}
    said = [
        {"role": "user", "content": "Why?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": " ".join(f"E{n:04}" for n in range(3000))},
        {"role": "assistant", "content": f"E{quoted:04}"},
    ]
    use.trace.write_text(f"{json.dumps(said)}\n" * 3)

    assert learn(use.plan, [use.trace]).to_json()["results"] == rules
