import pytest

from toolhone import InputError, ToolSpec
from toolhone.models import Message, Usage
from toolhone.usage.bill import Bill
from toolhone.usage.prices import Tokens, dollars, prices_for

UNITS = prices_for("input=1e6,output=5e6,read=1e5,write=1.25e6")
LONG = [ToolSpec("long", "word " * 2000)]


def test_list_prices_have_cache_rates_and_rise_with_a_long_prompt():
    prices = prices_for("anthropic:claude-sonnet-4-5")
    assert prices.of(Tokens(10_000, 1_000, 8_000, 1_000)) == pytest.approx(0.02415)
    assert prices.of(Tokens(300_000)) == pytest.approx(1.8)


def test_a_model_with_no_list_price_gets_the_default_unless_it_was_asked_for():
    assert prices_for(None, ["openai-chat:mine", "openai-chat:gpt-4o"]).name == "openai:gpt-4o"
    assert prices_for(None, ["mine"]).name == "anthropic:claude-sonnet-4-5"
    for wrong in ("openai:mine", "input=3", "input=3,output=-1", "input=3,output=4,cash=1"):
        with pytest.raises(InputError, match="PROVIDER:MODEL"):
            prices_for(wrong)


def test_a_prefix_is_written_once_and_then_read_until_the_tools_change():
    bill, used = Bill(UNITS), Usage(2_000, 10)

    first = bill.add([Message.user("a")], LONG, None, used)
    second = bill.add([Message.user("b")], LONG, None, used)
    changed = bill.add([Message.user("b")], [ToolSpec("new", "New."), *LONG], None, used)

    assert first == changed == Tokens(2_000, 10, 0, 2_000)
    assert second == Tokens(2_000, 10, 1_991, 9)
    assert bill.dollars == pytest.approx(2 * 2_550 + 199.1 + 11.25 + 50)


def test_a_short_prompt_is_never_cached():
    bill = Bill(UNITS)
    for _ in range(2):
        bill.add([Message.user("a")], [], "Be brief.", Usage(900, 0))
    assert (bill.dollars, bill.cached_tokens) == (pytest.approx(1_800), 0)


def test_a_small_amount_keeps_its_figures():
    assert list(map(dollars, (0, 0.001234, 1234.5))) == ["$0.00", "$0.00123", "$1,234.50"]
