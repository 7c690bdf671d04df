import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage


class ScriptedChat(GenericFakeChatModel):
    def bind_tools(self, tools, **settings):
        return self


@pytest.fixture
def chat_calling():
    """A LangChain chat model that makes these (name, arguments) calls, then says "Done."."""

    def make(*calls):
        asked = [
            {"name": name, "args": args, "id": f"c{n}"} for n, (name, args) in enumerate(calls)
        ]
        return ScriptedChat(messages=iter([AIMessage("", tool_calls=asked), AIMessage("Done.")]))

    return make
