import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import graphqa
from graphqa import Document, Example, GraphQAError
from graphqa.readers.prompts import fit_prompt

KEY = "sk-never-shown"
QUESTION = Example(id="1", question="Where was Ada born?", documents=[Document(text="In Tarn.")])


def completion(content, finish_reason="stop", **more):
    message = {"role": "assistant", "content": content, **more}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], request))
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        status, body = reply(request) if callable(reply) else reply
        if status is None:
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(answer):
    """Gives its `replies` in turn, the last one for ever, and keeps its `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        own.requests, own.replies = [], [completion(answer)]
        own.url = f"http://127.0.0.1:{own.server_port}/v1"
        threading.Thread(target=own.serve_forever, args=[0.01], daemon=True).start()
        yield own
        own.shutdown()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving("Tarn") as own:
        yield own


def test_an_endpoint_and_a_name_are_enough(server, cli, write_lines):
    data = write_lines([{"question": "Where?", "documents": ["In Tarn."], "answer": "Tarn"}])
    settings = ["--set", f"endpoint={server.url}", "--set", "model=big", "--set", "names=capitals"]
    settings += ["--set", "instruction=Be brief."]
    assert json.loads(cli("evaluate", "pretrained", data, *settings, "--json").stdout)["f1"] == 100
    [(path, authorization, request)] = server.requests
    assert (path, authorization) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (request["model"], request["temperature"]) == ("big", 0)
    assert request["messages"][0]["content"].startswith("Be brief.")
    assert "In Tarn." in request["messages"][0]["content"]


def test_a_busy_server_is_asked_again(server, open_reader):
    server.replies = [(429, {}), (503, {}), completion("<think>Hm.</think> Tarn\n")]
    assert open_reader("big", endpoint=server.url).predict([QUESTION])[0].answer == "Tarn"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((429, {"error": "slow down"}), "429.*slow down.*retries"),
        ((400, {"error": "maximum context length is 8"}), "Lower --set max_tokens"),
        ((401, {"error": f"{KEY} is wrong"}), "401.*OPENAI_API_KEY"),
        ((404, b"Not found"), "usually ends in /v1"),
        ((307, b""), "answered 307"),
        ((200, {"choices": []}), "no chat completion"),
        ((200, {"error": "none"}), "no chat completion"),
        ((200, b""), "no chat completion"),
        ((200, b"<html>"), "no chat completion"),
        (completion(None, "content_filter"), "withheld its answer"),
        ((None, None), "cannot be reached"),
        (lambda _: time.sleep(1.5) or (None, None), "did not answer in 1 s"),
    ],
)
def test_a_fault_is_named_and_the_key_is_not(server, open_reader, reply, message):
    server.replies = [reply]
    with pytest.raises(GraphQAError, match=message) as error:
        open_reader("big", endpoint=server.url, retries=0, timeout=1).predict([QUESTION])
    assert KEY not in str(error.value)
    assert len(server.requests) == 1


def test_empty_and_stopped_replies_are_counted(server, open_reader, caplog):
    caplog.set_level("INFO", "graphqa")
    server.replies = [completion(None), completion("Ta", "length"), completion("Tarn")]
    predictions = open_reader("big", endpoint=server.url).predict([QUESTION] * 3)
    assert [prediction.answer for prediction in predictions] == ["", "Ta", "Tarn"]
    assert "1 replies were empty" in caplog.text
    assert "1 answers were stopped" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "Hm.\n</think>\n\nTarn",
        [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Tarn"}],
    ],
)
def test_thoughts_are_no_part_of_the_answer(server, open_reader, content):
    server.replies = [completion(content)]
    assert open_reader("big", endpoint=server.url).predict([QUESTION])[0].answer == "Tarn"


@pytest.mark.parametrize("thinking", [{"content": "", "reasoning": "Hm"}, {"content": "<think>Hm"}])
def test_a_model_that_thinks_is_given_room_for_it(server, open_reader, thinking):
    spent = completion(finish_reason="length", **thinking)
    server.replies = [lambda request: completion("Tarn") if request["max_tokens"] > 999 else spent]
    run = open_reader("big", endpoint=server.url)
    assert [prediction.answer for prediction in run.predict([QUESTION] * 2)] == ["Tarn"] * 2
    assert len(server.requests) == 3
    server.replies = [spent]
    with pytest.raises(GraphQAError, match=r"tokens on thinking.*max_answer_tokens"):
        run.predict([QUESTION])


def test_options_that_a_reasoning_model_refuses_are_not_sent_again(server, open_reader):
    def strict(request):
        if "max_tokens" in request:
            return 400, {"error": {"message": "Use 'max_completion_tokens' instead."}}
        if "temperature" in request:
            return 400, {"error": {"message": "Unsupported value", "param": "temperature"}}
        return completion(str(request["max_completion_tokens"]))

    server.replies = [strict]
    predictions = open_reader("big", endpoint=server.url).predict([QUESTION] * 2)
    assert [prediction.answer for prediction in predictions] == ["4", "4"]
    assert len(server.requests) == 4


@pytest.mark.parametrize("read", [256, 900])
def test_a_prompt_that_the_server_cut_is_reported(server, open_reader, caplog, read):
    server.replies = [(200, completion("Tarn")[1] | {"usage": {"prompt_tokens": read}})]
    long = QUESTION.model_copy(update={"documents": (Document(text="It is wet. " * 200),)})
    open_reader("big", endpoint=server.url).predict([long])
    assert ("read only 256 tokens" in caplog.text) == (read == 256)


@pytest.fixture
def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with serving("Proxy") as own:
        for name in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, own.url.removesuffix("/v1"))
        yield own


@pytest.mark.parametrize("host", ["127.0.0.1", "LocalHost", "127.1"])
def test_passages_for_this_machine_go_to_no_proxy(server, proxy, open_reader, host):
    run = open_reader("big", endpoint=server.url.replace("127.0.0.1", host))
    assert run.predict([QUESTION])[0].answer == "Tarn"
    assert not proxy.requests


def test_another_machine_is_reached_through_the_proxy(proxy, open_reader):
    run = open_reader("big", endpoint="http://localhost.invalid/v1")
    assert run.predict([QUESTION])[0].answer == "Proxy"


def test_concurrent_replies_keep_their_order(server, open_reader):
    def echo(request):
        number = request["messages"][0]["content"].split("#")[1]
        time.sleep(0.1 - int(number) / 50)
        return completion(number)

    server.replies = [echo]
    examples = [Example(id=n, question=f"#{n}#") for n in "0123"]
    run = open_reader("big", endpoint=server.url, concurrent_requests=4)
    assert [prediction.answer for prediction in run.predict(examples)] == [*"0123"]


@pytest.mark.parametrize(
    ("reply", "choice"), [("It is new york.", "New York"), ("York", "York"), ("Tarm", "Tarn")]
)
def test_a_reply_is_taken_for_the_candidate_that_it_names(server, open_reader, reply, choice):
    server.replies = [completion(reply)]
    run = open_reader("big", endpoint=server.url)
    example = QUESTION.model_copy(update={"candidates": ("York", "New York", "Tarn", "is it")})
    assert run.predict([example])[0].answer == choice
    assert run.model.counts["replies named no candidate and got the closest"] == (reply == "Tarm")


def test_its_doubt_is_whether_it_declines(server, open_reader):
    server.replies = [completion("Unanswerable."), completion("Tarn")]
    lm = open_reader("big", endpoint=server.url).model.lm
    assert lm.doubt([fit_prompt(lm, QUESTION, [0]).prompt] * 2) == [1, 0]


def test_only_the_user_names_an_endpoint(server, party, tmp_path):
    store, run, named = (
        tmp_path / "store",
        tmp_path / "run",
        {"endpoint": server.url, "model": "big"},
    )
    own = {"graph": "select", "bag_weight": 0, "names": "capitals"}
    graphqa.build_graphs(party, store, recipe="reader", settings=own | named)
    graphqa.fit(store, run, settings=named)
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert server.url.encode() not in written
    assert KEY.encode() not in written
    assert graphqa.Run.load(run, named).predict([QUESTION])[0].answer == "Tarn"

    server.requests.clear()
    for manifest, use in [
        (run / "run.json", lambda: graphqa.predict(run, party)),
        (store / "store.json", lambda: graphqa.fit(store, tmp_path / "other")),
    ]:
        fields = json.loads(manifest.read_text())
        fields["recipe"] |= {"reader.endpoint": server.url, "reader.seal": True}
        manifest.write_text(json.dumps(fields))
        with pytest.raises(GraphQAError, match="names an endpoint"):
            use()
    assert not server.requests


def test_settings_that_cannot_work_are_refused(server):
    for settings, message in [
        ({"endpoint": server.url}, "--set model=NAME"),
        ({"endpoint": server.url.removeprefix("http://"), "model": "big"}, "must be a URL"),
        ({"endpoint": server.url, "model": "big", "reader": "chat"}, "uses no endpoint"),
        ({"reader": "server"}, "--set endpoint=URL"),
    ]:
        with pytest.raises(GraphQAError, match=message):
            graphqa.Run.load("pretrained", {"names": "capitals", **settings})


def test_a_real_server_answers_as_its_model_does_here(models, open_reader, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    model, log = models / "llama", tmp_path / "log"
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--port", str(port)]
    command += ["--host", "127.0.0.1", "--device", "cpu", "--dtype", "float32"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            while "Uvicorn running" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.2)
            run = open_reader(model, endpoint=f"http://127.0.0.1:{port}/v1")
            served = run.predict([QUESTION])
            composed = graphqa.ask(QUESTION.question, texts=["Ada was born in Tarn."], run=run)
        finally:
            process.terminate()  # a kill would leave its worker running
    assert composed.answer.endswith("[unsupported]")  # its weights are random
    assert served[0].answer
    assert served == open_reader(model, weights="fp32").predict([QUESTION])
