"""The console after a dive, and its guard."""

import http.server
import subprocess
import threading
from functools import partial

import pytest
from playwright.sync_api import expect

from o2exp_ros.cli.reach import review
from o2exp_ros.config.errors import InputError
from o2exp_ros.console.address import TOKEN_VARIABLE, Address, free_address, token_for
from o2exp_ros.console.app import create_app
from o2exp_ros.inference.siglip.folder import is_fetched
from o2exp_ros.mission.reader import Mission
from support.browser import browsing, card, snap, unused_address, visit
from support.graphs import O2EXP

NAME = "<img src=x onerror=alert(1)> 扇贝"
REJECT = {"action": "reject", "arguments": ["novel_1"]}
ELSEWHERE = """async (url) => {
    const body = JSON.stringify({action: "reject", arguments: ["echinus"]});
    const tries = [
        fetch(url + "api/mission").then((r) => r.text()),
        fetch(url + "api/review", {method: "POST", body, headers: {"Content-Type": "application/json"}}),
        fetch(url + "api/review", {method: "POST", body, mode: "no-cors"}),
        Object.assign(new Image(), {src: url + document.title}).decode(),
    ];
    return (await Promise.allSettled(tries)).map((outcome) => outcome.status);
}"""


def test_review_in_a_browser_and_not_from_another_site(mission, tmp_path):
    with subprocess.Popen(
        [*O2EXP, "console", "--mission", mission, "--console", str(unused_address())],
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            with browsing() as page:
                url, asked = server.stdout.readline().split()[1], []
                page.on("request", lambda request: asked.append(request.url))
                visit(page, url)
                expect(page.locator("article.new")).to_have_count(2)
                expect(card(page, "echinus").locator("img").first).to_have_js_property("naturalWidth", 128)
                if is_fetched():
                    suggested = card(page, "novel_1").locator(".suggestions button").first
                    name = suggested.inner_text().removesuffix("?")
                    snap(page, "suggested")
                    suggested.click()
                    expect(page.locator(".name", has_text=name)).to_have_count(1)
                    page.locator("#undo").click()
                card(page, "novel_1").locator("input").fill(NAME)
                card(page, "novel_1").get_by_text("Rename").click()
                expect(page.locator("article.new")).to_have_count(1)
                snap(page, "after")
                tracks = int(card(page, "novel_2").locator(".facts").inner_text().split()[1].strip(","))
                card(page, "novel_2").locator(".crops button").first.click()
                expect(card(page, "novel_2")).to_contain_text(f"Tracks: {tracks - 1},")
                for act in (
                    partial(card(page, "novel_2").locator("select").select_option, "echinus"),
                    card(page, "novel_2").get_by_text("Reject").click,
                    page.locator("#rollback").click,
                ):
                    act()
                    expect(card(page, "novel_2")).to_have_count(0)
                    page.locator("#undo").click()
                    expect(card(page, "novel_2")).to_have_count(1)
                assert NAME in page.locator(".name").all_inner_texts()
                assert all(address.startswith(url) for address in asked)
                crop = card(page, "echinus").locator("img").first.get_attribute("src")
                page.goto(f"{url}report")
                expect(page.locator("h3", has_text=NAME)).to_contain_text("named by a person")
                snap(page, "report")

                (tmp_path / "index.html").write_text(f"<title>{crop[1:].replace('&', '&amp;')}</title>")
                handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
                with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
                    threading.Thread(target=other.serve_forever, daemon=True).start()
                    page.goto(f"http://127.0.0.1:{other.server_port}/")
                    outcomes = page.evaluate(ELSEWHERE, url)
                    other.shutdown()
                assert outcomes == ["rejected"] * 4
        finally:
            server.terminate()
    with Mission(mission) as opened:
        assert not (opened.review().merged or opened.review().rejected)
        assert {author for _, author, _ in opened.history()} == {"console"}


def test_the_guard(mission, monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    client = create_app(mission, Address("127.0.0.1", 80), partial(review, mission)).test_client()
    assert client.get("/api/mission", base_url="http://rebound.example").status_code == 403
    assert (
        client.post("/api/review", json=REJECT, headers={"Origin": "http://localhost:81"}).status_code == 403
    )
    assert client.post("/api/review", data=REJECT).status_code == 415
    assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]
    for junk in (
        [],
        {"action": "_class", "arguments": ["fish"]},
        REJECT | {"arguments": [1]},
        REJECT | {"arguments": []},
    ):
        assert client.post("/api/review", json=junk).json["error"]
    assert client.post("/api/review", json=REJECT).json == {"message": "rejected novel_1"}


def test_off_this_computer_it_needs_the_token(mission, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "")
    assert (free_address("").host, token_for(free_address(""))) == ("127.0.0.1", "")
    client = create_app(mission, address := Address("0.0.0.0", 80), partial(review, mission)).test_client()
    for path in ("/", "/?token=", "/?token=é", "/api/mission", "/report", "/static/console.js"):
        assert client.get(path).status_code == 403
    assert client.post("/api/review", json=REJECT).status_code == 403
    assert client.get(f"/?token={token_for(address)}", follow_redirects=True).status_code == 200
    assert client.post("/api/review", json=REJECT).status_code == 200
    monkeypatch.setenv(TOKEN_VARIABLE, "1234")
    with pytest.raises(InputError, match="16 or more"):
        token_for(address)
