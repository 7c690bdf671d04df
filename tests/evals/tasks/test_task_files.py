import pytest

from toolhone.core.errors import InputError
from toolhone.evals.scores import mean_interval, paired_test
from toolhone.evals.tasks.goal import differences
from toolhone.evals.tasks.task import Task, Turn, read_tasks


def test_the_first_format_opens(repo):
    first, second = read_tasks(repo / "tests/formats/tasks-v1.jsonl")
    assert (first.id, first.split, first.answer) == ("restock", "train", ("4", "té"))
    assert first.turns[0] == Turn("¿Cuánto té queda?", (("count_stock", {"item": "tea"}),), ("1",))
    assert first.row.fields["stock"] == {"tea": 1}
    assert (second.id, second.turns) == ("2", (Turn("Thanks, that's all"),))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "t.jsonl",
            '\ufeff{"id": "a", "turns": [{"query": "hi", "calls": [{"name": "x"}]}]}\r\n\r\n',
        ),
        (
            "t.json",
            '{"tasks": [{"ID": "a", "Turns": [{"query": " hi", "calls": [{"name": "x"}]}]}]}',
        ),
        ("t.yaml", "- id: a\n  turns:\n    - query: hi\n      calls: [{name: x, arguments: '{}'}]"),
    ],
)
def test_other_shapes_give_the_same_task(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    (task,) = read_tasks(tmp_path / name)
    assert (task.id, task.turns) == ("a", (Turn("hi", (("x", {}),)),))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"query": "hi", "expected": "x"}', "has no 'turns'"),
        ('{"id": "a", "turns": [{"query": "hi", "calls": []}]}', "two tasks have the id 'a'"),
        ('{"turns": [{"calls": []}]}', "turn 1 has no request"),
        ('{"turns": [{"query": "hi", "call": []}]}', "turn 1 has no 'calls'"),
        ('{"turns": [{"query": "hi", "calls": ["x"]}]}', "has no 'name'"),
        ('{"turns": [{"query": "hi", "calls": [{"name": "x", "arguments": [1]}]}]}', "an object"),
        ('{"turns": [{"query": "hi", "answer": {"a": 1}}]}', "is not an 'answer'"),
        ('{"version": 2, "turns": []}', "Upgrade toolhone"),
    ],
)
def test_a_bad_task_is_told_with_its_line(tmp_path, line, problem):
    (tmp_path / "t.jsonl").write_text('{"id":"a","turns":[{"query":"q","calls":[]}]}\n\n' + line)
    with pytest.raises(InputError, match=problem) as raised:
        read_tasks(tmp_path / "t.jsonl")
    assert raised.value.line == 3


@pytest.mark.parametrize(
    ("wanted", "answer", "holds"),
    [
        ("4", "There are 4.", True),
        ("4", "42, 14, 4.5 or 0,4", False),
        ("4", "It weighs 4kg, or 4.00", True),
        ("2", "2,000, 2.000, 2 000, 2k, 2 million, 1/2, 2:30 or .2", False),
        ("7", "It is -7, (−7) or -$7", False),
        ("-7", "It is −7", True),
        ("7", "From 5-7", True),
        ("7", "Room B-7", True),
        ("7", "- 7 teas", True),
        ("1250", "Son 1\u00a0250 €", True),
        ("1250", "That is $1,250.00", True),
        ("1250", "Son 1.250 €", True),
        ("500", "2 500, 2\u202f500, 2\u00a0500, 2'500 or 500 000", False),
        ("200", "100\n200\n300", True),
        ("500", "In 2024 500 came", True),
        ("7", "7'5, 7’5, 7´5 or 1'7", False),
        ("2500,5", "2.500,50 €", True),
        ("2500.5", "2 500,50 €", True),
        ("2.500,50 €", "2,500.5 €", True),
        ("2500.5", "2.500,05, 25.005 or 2500,55", False),
        ("1,250", "$1,250.00", True),
        ("7,5", "7.5", True),
        ("7.5", "7'5 días", True),
        ("7.5", "75, 7,500 or 7.5.1", False),
        ("0.125", "0,1250", True),
        ("125", "0,125", False),
        ("1.2.2024", "On 1.2.2024.", True),
        ("Bogotá", "Sale de BOGOTA", True),
        ("can't", "I can’t", True),
        ("no", "I know nothing", False),
        ("#W1", "order#W1.", True),
        ("W1", "order W12", False),
        ("on the way", "It is on\nthe  way", True),
        ("東京", "首都は東京です", True),
    ],
)
def test_an_answer_holds_whole_words_and_numbers(wanted, answer, holds):
    task = Task("a", (Turn("?", answer=(wanted,)),), None)
    assert (not task.unsaid([answer])) is holds


def test_differences_name_the_place():
    expected = {"orders": [{"id": 1, "paid": True}], "a b": {1}}
    found = {"orders": [{"id": 1, "paid": False}, 7], "a b": {1}}
    assert differences(expected, found) == [
        "state.orders[0].paid is false, and should be true",
        "state.orders[1] is 7, and should be absent",
    ]
    assert differences(found, dict(found)) == []


def test_statistics_of_means_and_shares():
    low, high = mean_interval([1, 2, 3, 4] * 25)
    assert (low, high) == pytest.approx((2.5 - 0.219, 2.5 + 0.219), abs=0.03)
    was = {str(number): 0.5 for number in range(12)}
    assert paired_test(was, dict.fromkeys(was, 0.75))[:4] == ("better", 2 / 2**12, 12, 0)
