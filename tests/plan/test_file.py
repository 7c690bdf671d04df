import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolhone import InputError
from toolhone.plan import Hide, Plan, Slim, read_plan
from toolhone.plan.edits import Describe
from toolhone.plan.file import plan_text
from toolhone.plan.output import PlanOutput


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sources: []\nlayuot: flat", r":2: unknown key 'layuot'. Did you mean 'layout'"),
        ("edits:\n- describe: a\n  descripton: b", r":3: .*Did you mean 'description'"),
        ("edits:\n- slim: all\n- hyde: a", r":3: unknown kind of edit 'hyde'. Did you mean 'hide'"),
        ("edits:\n- rename: a", r":2: edits: 'to' is missing"),
        ("edits:\n- {rename: a, to: b c}", r":2: .*not a name that every provider takes"),
        ("sources: []\nlayout:\n  k: many", r":3: layout.k: input should be a valid integer"),
        ("version: 2\nsources: []", r":1: the plan is in format 2.*Upgrade"),
        ("mcpServers: {}", "is not a toolhone plan"),
    ],
)
def test_a_bad_plan_names_the_line_and_the_remedy(plan_of, text, message):
    with pytest.raises(InputError, match=message):
        plan_of(text)


def test_keys_and_names_as_people_type_them(plan_of):
    typed = plan_of(
        "Sources:\n- tools.py\nEDITS:\n- Hide: no\n- keep-apart: [on, ' b ']\npolicy:\n"
    )
    assert typed.to_document() == {
        "version": 1,
        "sources": [{"path": "tools.py"}],
        "edits": [{"hide": "no"}, {"keep_apart": ["on", "b"]}],
    }


def test_a_persons_edits_are_told_from_generated_ones(tmp_path):
    path = tmp_path / "plan.yaml"
    edits = [Describe(describe=name, description=f"Is #{name}.").stamped(3) for name in "abc"]
    PlanOutput(path).write(Plan(edits=edits), None)
    text = (
        path.read_text()
        .replace("Is #a.", "Mine.")
        .replace("  - describe: c", "  # ok\n  - describe: c")
    )
    path.write_text(text + "  - hide: d\n")
    assert [edit.by_person for edit in read_plan(path).edits] == [True, False, True, True]


@pytest.mark.parametrize("indent", ["", "  ", "    "])
def test_rewriting_keeps_comments_with_their_edits(plan_of, indent):
    items = "- hide: a\n# Legal asked for this.\n- hide: b  # until May\n- hide: c # dropped\n"
    edits = "".join(indent + line for line in items.splitlines(keepends=True))
    plan = plan_of(f"# Ours.\nsources: [x.py]  # here\nedits:\n{edits}layout: search # big\n# End.")
    changed = plan.with_edits([Slim(slim="all"), plan.edits[1]]).replace(layout=Plan().layout)
    PlanOutput(plan.path).write(changed, None)
    text = open(plan.path).read()  # noqa: SIM115
    assert read_plan(plan.path) == changed
    assert "  # Legal asked for this.\n  - hide: b  # until May\n" in text
    assert "sources: [x.py]  # here" in text
    assert all(comment in text for comment in ("# Ours.", "# dropped", "# big", "# End."))
    PlanOutput(plan.path).write(read_plan(plan.path), None)
    assert read_plan(plan.path) == changed


BY_HAND = """\
# Ours, año 😀.

version: 1
Sources:   # here
  - tools.py  # short
  - name: desk   # the desk
    command: npx
    args: [-y, "desk#1"]  # pinned
    env:
      # secret
      A: ${A}

policy:
  deny:
    - a  # never
    # - b
edits:
  # Légal
  - hide: b  # until May

  - {pin: x, arguments: {a: 007, no: on}} # flow
  - describe: c
    # why
    description: |
      One # not a comment
      Two
# End.
"""


def test_only_what_changed_is_written_anew(plan_of):
    plan = plan_of(BY_HAND)
    assert plan_text(plan, BY_HAND, plan.path) == BY_HAND
    desk = plan.sources[1].model_copy(update={"args": ["z"]})
    changed = plan_text(plan.replace(sources=[plan.sources[0], desk]), BY_HAND, plan.path)
    assert changed == BY_HAND.replace('[-y, "desk#1"]', "[z]")


@pytest.mark.parametrize(
    "edit",
    [
        "- describe: a\n  description: | # mine\n    Text.",
        "- keep_apart: [\n    a, # mine\n    b]",
        "- &it {hide: a} # mine",
        "- # mine\n  hide: a",
    ],
)
def test_a_comment_in_an_odd_place_stays_with_its_edit(plan_of, edit):
    plan = plan_of(f"edits:\n- slim: all\n{edit}\n- hide: z\n")
    PlanOutput(plan.path).write(plan.replace(target="mcp"), None)
    assert [each._origin.commented for each in read_plan(plan.path).edits] == [False, True, False]


def test_a_plan_in_flow_style_is_rewritten_whole(plan_of):
    plan = plan_of('{"sources": ["x.py"], "edits": [{"hide": "a"}, {"hide": "b"}]} # mine')
    changed = plan.with_edits([Hide(hide="b")])
    PlanOutput(plan.path).write(changed, None)
    assert read_plan(plan.path) == changed


def test_another_kind_of_file_is_not_overwritten(tmp_path):
    path = tmp_path / "mcp.json"
    path.write_text('{"mcpServers": {}}')
    with pytest.raises(InputError, match="not a toolhone plan"):
        PlanOutput(path).write(Plan(), None)
    assert path.read_text() == '{"mcpServers": {}}'


def test_an_interrupted_write_leaves_the_old_plan(plan_of, tmp_path, monkeypatch):
    plan = plan_of("edits:\n- hide: a\n")

    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        PlanOutput(plan.path).write(Plan(), None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["edits:\n- hide: a\n"]


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from(
            [*"#:-'\"\n\r\t\\é\x85\u2028\x1b 出", *"\ufffe\ud83d", "no", "  ", "word " * 12]
        )
    )
)
def test_any_description_survives_the_file(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("plan") / "plan.yaml"
    plan = Plan(edits=[Describe(describe="a", description="".join(pieces)).stamped()])
    PlanOutput(path).write(plan, None)
    assert read_plan(path) == plan
    assert not read_plan(path).edits[0].by_person
