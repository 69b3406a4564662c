"""What the evaluation sends, and how it resumes."""

import json

import httpx2
import pytest
from openai import OpenAI

from benchmarks.effect.__main__ import ask, parser, table
from benchmarks.effect.arms import requests
from benchmarks.effect.chats import KINDS, WORDINGS, questions


def test_a_seed_fixes_the_chats():
    assert questions(1, 0, "tuning") == questions(1, 0, "tuning") != questions(2, 0, "tuning")


def test_the_reported_questions_are_many_late_and_unlike_those_for_tuning():
    asked = [q for chat in range(parser().get_default("chats")) for q in questions(1, chat, "reporting")]
    assert len(asked) >= 200
    assert min(len(question.turns) for question in asked) >= 20
    for kind in KINDS:
        assert set(WORDINGS["tuning"][kind]).isdisjoint(WORDINGS["reporting"][kind])


@pytest.mark.parametrize("arm", ["default", "brief"])
def test_the_blocks_hold_what_the_marking_expects(arm):
    asked = [question for question in questions(1, 0, "tuning") if question.kind == "file"]
    for question, request in zip(asked, requests(asked, arm, None), strict=True):
        text = "\n".join(message["content"] or "" for message in request)
        assert text.rpartition("last read:\n- ")[2].startswith(question.stale_file)
        assert text.rpartition("Out of date:\n- ")[2].startswith(f"get_{question.expires}")
        assert f"{question.now:%I:%M %p}".lstrip("0") in request[-1]["content"]


def test_a_run_resumes_and_counts_only_finished_chats(tmp_path):
    sent = []

    def answer(request):
        sent.append(request)
        return httpx2.Response(200, json={"choices": [{"message": {"content": "Tokyo, 54, the Pacific."}}]})

    transport = httpx2.Client(transport=httpx2.MockTransport(answer))
    client = OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=transport)
    path = tmp_path / "replies.jsonl"
    options = parser().parse_args([str(path), "--model", "m", "--chats", "3", "--arms", "none"])
    ask(options, client, None)
    whole = path.read_text()
    path.write_text(whole[:-10])
    assert "| all | 40 | 4 |" in table(options)

    sent.clear()
    ask(options, client, None)
    assert len(sent) == 1
    assert json.loads(path.read_text().splitlines()[-1]) == json.loads(whole.splitlines()[-1])
    assert "| all | 60 | 6 |" in table(options)
