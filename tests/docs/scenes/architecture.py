from unittest.mock import patch

from since import since_time
from since._turns import formats
from tests.support import HEADER, said


def check(page, names, requests):
    sent = []

    @since_time
    def chat(messages):
        sent.extend(messages)
        return {"speaker": "model", "words": "Hi."}

    with patch.object(formats, "every_format", return_value=(*formats.every_format(), names.Acme())):
        chat([{"speaker": "person", "words": "Hello."}])

    assert sent[0]["words"].startswith(f"Hello.\n\n{HEADER}")
    assert said(chat.session) == [("user", "Hello."), ("assistant", "Hi.")]
