import runpy
from types import SimpleNamespace

import pytest

from toolhone.models import ModelError, ScriptedModel

QUESTION = {"question": "What causes tides?"}
TIDE_PAGES = ["/causes", "/spring-and-neap", "/range"]
TEXT = {"text": "Marie Curie taught at the Sorbonne in Paris, and was born in Warsaw."}


@pytest.fixture
def example(repo, monkeypatch):
    def load(name):
        monkeypatch.syspath_prepend(repo / "examples" / name)
        return SimpleNamespace(**runpy.run_path(str(repo / "examples" / name / f"{name}.py")))

    return load


@pytest.fixture
def research(example):
    module = example("research")

    def run(model, broken=()):
        with module.serve(broken) as site:
            return module.research_pipeline(site, model).run(QUESTION)

    return run


def statuses(run):
    return [step.status for step in run.steps]


def test_research_gives_the_model_the_main_text_of_three_pages(research):
    model = ScriptedModel(["The Moon."])
    run = research(model)
    assert (run.value, run.degraded) == ("The Moon.", [])
    sent = model.requests[0].last.text
    assert all(words in sent for words in ("two bulges", "right angles", "ten metres"))
    assert "Home | Search" not in sent


def test_research_leaves_out_a_page_that_fails(research):
    model = ScriptedModel(["Some of it."])
    run = research(model, ["/range"])
    assert statuses(run) == ["ok", "ok", "ok"]
    assert "ten metres" not in model.requests[0].last.text
    assert len(run.degraded) == 1
    assert "503" in run.degraded[0]


def test_research_quotes_the_pages_when_the_model_fails(research):
    run = research(ScriptedModel([ModelError("overloaded")]))
    assert statuses(run) == ["ok", "ok", "fallback"]
    assert run.value.startswith("Tides are caused mainly by the Moon.")


def test_research_still_gives_titles_when_pages_and_model_fail(research):
    run = research(None, TIDE_PAGES)
    assert statuses(run) == ["ok", "fallback", "fallback"]
    assert run.value.startswith("What causes tides.")


def test_research_aborts_when_the_search_fails(research):
    assert statuses(research(None, ["/search"])) == ["failed", "not_run", "not_run"]


def test_research_runs_as_a_script(example, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["research.py", "How does sea fog form?"])
    assert example("research").main() == 0
    assert "Sea fog forms when warm" in capsys.readouterr().out


def test_enrich_routes_each_entity_by_its_type_after_an_invalid_answer(example):
    entities = [
        ("Marie Curie", "person"),
        ("the Sorbonne", "organisation"),
        ("Paris", "place"),
        ("Warsaw", "place"),
    ]
    listed = ",".join(f'{{"name": "{name}", "type": "{kind}"}}' for name, kind in entities)
    model = ScriptedModel(['{"entities": [{"name": "Paris"}]}', f'{{"entities": [{listed}]}}'])
    assert example("enrich").enrich_pipeline(model).as_tool().invoke(TEXT).splitlines() == [
        "- Marie Curie (person): Polish and French physicist and chemist, 1867 to 1934",
        "- the Sorbonne (organisation): university in Paris",
        "- Paris (place): capital of France",
        "- Warsaw (place): not in the directory",
    ]


@pytest.mark.local_model
def test_both_examples_on_the_local_model(example, research):
    assert statuses(research("ollama:smollm2-tools")) == ["ok", "ok", "ok"]
    run = example("enrich").enrich_pipeline("ollama:smollm2-tools").run(TEXT)
    assert "Marie Curie (person): Polish" in run.value
