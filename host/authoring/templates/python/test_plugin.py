from plugin import Rewrite
from warpline.testing import run


def test_the_model_gets_the_tone_and_the_text() -> None:
    plugin = Rewrite(source="note", model_alias="writer", tone="kind")
    outcome = run(plugin, {"note": "No."}, chat=["Sorry, no."])
    assert outcome.value == "Sorry, no."
    sent = [message["content"] for message in outcome.chats[0].messages]
    assert sent == ["Rewrite the text in a kind tone.", "No."]
