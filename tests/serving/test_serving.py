import asyncio
import json
import re
import shutil
import socket
import sys
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from os import environ
from pathlib import Path
from urllib.parse import urlencode

import pytest
import uvicorn
from mcp import Client, StdioServerParameters

import graphqa
from tests.browser import HOSTILE, check_legible, chromium
from tests.readers.test_server_reader import completion, serving

QUESTION = "Where did the designer of the Kestrel pump grow up?"
EXAMPLES = Path(__file__).parents[2] / "examples/notes"


@contextmanager
def started(paths, **arguments):
    """`graphqa.serve` in a thread. It gives the socket's address."""
    run, running = uvicorn.Server.run, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uvicorn.Server, "run", lambda *given: running.append(given) or run(*given))
        thread = threading.Thread(
            target=graphqa.serve, args=[paths], kwargs=arguments | {"port": 0}
        )
        thread.start()
        while not running:
            assert thread.is_alive()
            time.sleep(0.01)
    [(server, [listener])] = running
    try:
        yield "{}:{}".format(*listener.getsockname())
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def model():
    """Knows where Ilse Marrow grew up, and cites the passage that says so."""

    def reply(request):
        passages = re.split(r"\n\n(?=\[\d+\])", request["messages"][0]["content"])
        marks = [passage.split()[0] for passage in passages if "Tromsø" in passage]
        return completion(f"In Tromsø {marks[0]}." if marks else "unanswerable")

    with serving("") as server:
        server.replies = [reply]
        yield {"endpoint": server.url, "model": "stand-in"}


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "secret.txt").write_text("The Kestrel pump has the password swordfish.")
    return shutil.copytree(EXAMPLES, tmp_path / "notes")


@pytest.fixture
def address(notes, model):
    with started(notes, settings=model) as address:
        yield address


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        return result.content[0].text
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


def fetch(address, path="/", body=None, **headers):
    connection = HTTPConnection(address)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("POST" if body else "GET", path, body, headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_agent_searches_reads_on_and_asks(address, notes, mode):
    (notes / "log.md").write_text("# Log\n\n## May\n\nRain.\n\n## June\n\nHail.\n\n## July\n\nSun.")

    async def session():
        async with Client(f"http://{address}/mcp", mode=mode) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert {name: [*tool.input_schema["properties"]] for name, tool in tools.items()} == {
                "search": ["question", "top_k", "where"],
                "ask": ["question", "where"],
                "get": ["id"],
                "status": [],
            }
            hits = (await call(client, "search", question=QUESTION, top_k=2))["hits"]
            assert [h["id"] for h in hits] == [
                h.id for h in graphqa.Corpus(notes).search(QUESTION, 2)
            ]
            assert (hits[1]["via"], hits[1]["reached_from"]) == ("Ilse Marrow", 0)

            where = {"path": "log.md"}
            hits = (await call(client, "search", question="Hail in June", where=where))["hits"]
            assert len(hits) == 3
            context = await call(client, "get", id=hits[0]["id"])
            texts = {side: [p["text"] for p in passages] for side, passages in context.items()}
            assert texts == {"before": ["Rain."], "passages": ["Hail."], "after": ["Sun."]}
            assert not (await call(client, "get", id=context["after"][0]["id"]))["after"]

            status = {"passages": 7, "files": 3, "skipped": {}, "reader_loaded": False}
            assert await call(client, "status") == status
            answer = await call(client, "ask", question=QUESTION)
            assert answer["answer"].startswith("In Tromsø [")
            cited = await call(client, "get", id=answer["citations"][0]["id"])
            assert answer["citations"][0]["text"] in cited["passages"][0]["text"]
            assert (await call(client, "status"))["reader_loaded"]

    asyncio.run(session())


def test_mistakes_are_explained_and_nothing_outside_the_corpus_is_given(address, notes):
    secret = notes.parent / "secret.txt"

    async def session():
        async with Client(f"http://{address}/mcp") as client:
            for tool, arguments, message in [
                ("search", {"question": " "}, "the question is empty"),
                ("ask", {"question": "x" * 10_001}, "the limit is 10,000"),
                ("search", {"question": "pump", "top_k": 101}, "100"),
                ("search", {"question": "pump", "where": {"colour": "red"}}, "no field|a field"),
                ("get", {"id": str(secret)}, "No passage has the id"),
                ("get", {"id": "../secret.txt"}, "No passage has the id"),
            ]:
                assert re.search(message, await call(client, tool, **arguments))
            for path in (str(secret), "../*"):
                found = await call(client, "search", question="password", where={"path": path})
                assert found == {"hits": []}

    asyncio.run(session())
    assert fetch(address, "/../secret.txt")[0] == fetch(address, "/pumps.md")[0] == 404
    status, page = fetch(address, "/passage?id=../secret.txt")
    assert (status, "No passage has the id" in page) == (400, True)


def test_only_this_machines_own_pages_and_programs_are_answered(address):
    host, port = address.split(":")
    assert host == "127.0.0.1"
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    as_json = {"Content_Type": "application/json", "Accept": "application/json, text/event-stream"}
    for path, body in [("/?q=Zed", None), ("/mcp", ping)]:
        for headers, status in [
            ({}, 200),
            ({"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}, 200),
            ({"Host": f"rebound.example:{port}"}, 421),
            ({"Host": "localhost.example"}, 421),
            ({"Origin": "https://site.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
        ]:
            assert fetch(address, path, body, **as_json, **headers)[0] == status, (path, headers)
    assert fetch(address, "/?q=pump", Sec_Fetch_Site="cross-site")[0] == 403
    assert fetch(address, "/", Sec_Fetch_Site="cross-site")[0] == 200
    assert fetch(address, "/mcp", ping, **as_json, Content_Length="300000")[0] == 413
    assert fetch(address, "/?q=" + "x" * 270_000)[0] in (400, 414)


def test_eight_clients_get_right_answers_during_updates(notes, model, tmp_path):
    corpus, lamp, written = tmp_path / "corpus", notes / "lamp.md", []

    def update(watts):
        (tmp_path / "new").write_text(f"# Wren lamp\n\nThe Wren lamp draws {watts} watts.")
        (tmp_path / "new").replace(lamp)
        written.append(watts)
        (notes / f"{watts}.md").write_text(f"Parcel {watts} came.")  # moves every passage's number
        graphqa.index_documents(notes, corpus)

    async def use(address, updating):
        async with Client(f"http://{address}/mcp") as client:
            last = False
            while not last:
                last, oldest = updating.done(), written[-1]
                found = await call(client, "search", question="How many watts does the lamp draw?")
                assert int(re.search(r"(\d+) watts", found["hits"][0]["text"])[1]) >= oldest
                answer = await call(client, "ask", question=QUESTION)
                assert "Tromsø" in answer["citations"][0]["text"]

    async def together(address):
        updating = asyncio.create_task(asyncio.to_thread(lambda: [*map(update, range(11, 14))]))
        await asyncio.gather(updating, *(use(address, updating) for _ in range(8)))

    update(10)
    with started(corpus, settings=model) as address:
        asyncio.run(together(address))


def test_a_person_asks_in_the_box_and_opens_a_citation(address, notes):
    with chromium() as tab:
        tab.goto(f"http://{address}/")
        assert "4 passages from 2 files" in tab.inner_text("main")
        check_legible(tab)
        tab.keyboard.type(QUESTION + "\n")
        tab.click("#answer a")
        assert "childhood in Tromsø" in tab.inner_text("article:target mark")
        tab.click("article:target a")
        tab.wait_for_url("**/passage?id=*")
        assert "later worked in Bergen" in tab.inner_text("article.chosen")
        check_legible(tab)

        (notes / "people.md").unlink()
        tab.reload()
        assert "search again" in tab.inner_text("[role=alert]")
        tab.fill("input", f"Who is Zed? {HOSTILE}")
        tab.click("button")
        assert tab.inner_text("#answer") == "No answer"
        assert tab.input_value("input") == tab.title() == f"Who is Zed? {HOSTILE}"


def test_triples_reach_the_model_the_agent_and_the_page(notes, tmp_path):
    rows = ["Ilse Marrow\tstudied at\tHalden College", "Halden College\tlies in\tDunmere"]
    rows += [f"Halden College\tteaches\tSubject {n}" for n in range(99)]
    (tmp_path / "t.tsv").write_text("\n".join(rows))
    graphqa.index_triples(tmp_path / "t.tsv", tmp_path / "k", columns="head,relation,tail")
    question, prompts = "Where is the college at which the Kestrel pump's designer studied?", []

    def reply(request):
        prompts.append(request["messages"][0]["content"])
        number = re.search(r"\[(\d+)\] Halden College", prompts[-1])[1]
        return completion(f"It lies in Dunmere [{number}].")

    async def ask(address):
        async with Client(f"http://{address}/mcp") as client:
            return await call(client, "ask", question=question)

    with serving("") as model:
        model.replies, settings = [reply], {"endpoint": model.url, "model": "stand-in"}
        with started(notes, knowledge=tmp_path / "k", settings=settings) as address:
            [citation] = asyncio.run(ask(address))["citations"]
            assert citation["triple"] == ["Halden College", "lies in", "Dunmere"]
            assert "an incomplete list by teaches" in prompts[0]
            with chromium() as tab:
                tab.goto(f"http://{address}/?{urlencode({'q': question})}")
                tab.click("#answer a")
                assert "Dunmere" in tab.inner_text("article:target mark")
                tab.click("article:target a")
                assert "Dunmere" in tab.inner_text("article.chosen")


def test_the_command_speaks_on_its_standard_streams(notes):
    (notes / "old.doc").write_text("Its warning must not reach the client's stream.")
    arguments = ["-m", "graphqa", "serve", str(notes), "--stdio"]
    command = StdioServerParameters(command=sys.executable, args=arguments, env=dict(environ))

    async def session():
        async with Client(command) as client:
            assert "Kestrel" in (await call(client, "search", question=QUESTION))["hits"][0]["text"]
            status = await call(client, "status")
            assert ([*status["skipped"]], status["reader_loaded"]) == (
                [str(notes / "old.doc")],
                False,
            )

    asyncio.run(session())


def test_the_command_names_what_keeps_it_from_starting(cli, notes, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cli("serve", notes, "--port", taken.getsockname()[1], fails="Choose another --port")
    cli("serve", notes, "--stdio", "--port", 0, fails="listens on no port")
    cli("serve", notes / "absent", "--port", 0, fails="absent")
    monkeypatch.setitem(sys.modules, "mcp", None)
    cli("serve", notes, fails="extra `serve`")
