"""A tool that does several things, by the value of one parameter."""

from toolhone.core import ToolSpec
from toolhone.core.names import split_words
from toolhone.schema.walk import alternatives
from toolhone.text.vocabulary import SELECTOR_WORDS


def selector_values(spec: ToolSpec) -> list[str]:
    """The values of the parameters that choose what the tool does."""
    return [
        str(value)
        for name, schema in spec.parameters.items()
        if SELECTOR_WORDS.intersection(split_words(name)[-1:])
        and (len(split_words(name)) == 1 or "method" not in split_words(name))  # payment_method
        for option in alternatives(schema, spec.input_schema)
        if isinstance(option.get("enum"), list)
        for value in option["enum"]
    ]
