"""The real Bedrock client, which checks each request, with its answers made here instead of sent for."""

import io
import json
import struct
from zlib import crc32

import botocore.session
import pytest
from botocore.awsrequest import AWSResponse

from tests.formats.dialects import Converse
from tests.replies.providers import BASE_URL, PIECES
from tests.support import said

say = Converse()
USE = {"toolUseId": "a", "name": "f"}


class Body(io.BytesIO):
    def stream(self):
        yield self.read()


def frame(name, payload):
    """One message of an AWS event stream."""
    headers = b"".join(
        bytes([len(key)]) + key + struct.pack("!BH", 7, len(value)) + value
        for key, value in ((b":message-type", b"event"), (b":event-type", name.encode()))
    )
    data = json.dumps(payload).encode()
    lengths = struct.pack("!II", len(headers) + len(data) + 16, len(headers))
    message = lengths + struct.pack("!I", crc32(lengths)) + headers + data
    return message + struct.pack("!I", crc32(message))


def body(calling, streaming):
    if not streaming:
        message = {"role": "assistant", "content": [{"toolUse": {**USE, "input": {"n": 1}}}]}
        return json.dumps(
            {"output": {"message": message if calling else say.assistant("Hello.")[0]}}
        ).encode()
    events = [("messageStart", {"role": "assistant"})]
    if calling:
        events += [("contentBlockStart", {"start": {"toolUse": USE}})]
    deltas = [{"toolUse": {"input": p}} for p in ('{"n"', ":1}")] if calling else map(say.text, PIECES)
    events += [("contentBlockDelta", {"delta": delta}) for delta in deltas]
    return b"".join(frame(*event) for event in [*events, ("messageStop", {}), ("metadata", {})])


@pytest.mark.parametrize("method", ["converse", "converse_stream"])
def test_a_tool_loop(timed, session, clock, monkeypatch, tmp_path, method):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    client = botocore.session.Session().create_client(
        "bedrock-runtime",
        "us-east-1",
        endpoint_url=BASE_URL,
        aws_access_key_id="a",
        aws_secret_access_key="b",
    )
    requests = []

    def answer(request, **_):
        requests.append(json.loads(request.body)["messages"])
        return AWSResponse(request.url, 200, {}, Body(body(len(requests) == 1, "stream" in method)))

    def send(messages):
        result = timed()(getattr(client, method))(modelId="m", messages=messages)
        assert "output" in result or len(list(result["stream"])) > 4

    client.meta.events.register("before-send", answer)
    block = session.block()
    send([say.user("Hi")])
    assert said(session) == [("user", "Hi")]
    clock.advance(minutes=5)
    session.prepare([say.user("Hi")])  # Another worker, with no reply yet.
    clock.advance(hours=2)
    calls = {"role": "assistant", "content": [{"toolUse": {**USE, "input": {"n": 1}}}]}
    send([say.user("Hi"), calls, *say.results({"a": "1"})])
    assert requests[0] == requests[1][:1] == [say.stamped("Hi", block)]
    assert "Gap: 2h" in requests[1][2]["content"][0]["toolResult"]["content"][1]["text"]
    assert said(session)[-1] == ("assistant", "Hello.")
