import socket
from urllib.parse import urlsplit

import httpx
import pytest

from support.command import run_expecting_error
from support.results import make_result
from thermart.web.server import serve_review_page


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return make_result().save(tmp_path_factory.mktemp("result")).parent


@pytest.fixture(scope="module")
def client(directory):
    with (
        serve_review_page(directory) as server,
        httpx.Client(base_url=server.url, trust_env=False) as client,
    ):
        yield client


def create_edit_request(client, operation):
    review = client.get("api/inspections/result/review").json()
    return {key: review[key] for key in ("analysis", "source_key")} | {"operation": operation}


def test_the_page_is_served_at_its_url(client):
    assert client.base_url.host == "127.0.0.1"
    assert "default-src 'self'" in client.get("").headers["content-security-policy"]
    assert client.get("api/inspections/result/review").json()["details"]["object"] == "Saint Lucy"


@pytest.mark.parametrize("path", ["/", "/api/inspections/result/review", "/wrong/", "/é/js/app.js"])
def test_requests_without_the_token_are_forbidden(client, path):
    assert client.get(client.base_url.copy_with(path=path)).status_code == 403


def test_each_launch_has_its_own_token(client, directory):
    with serve_review_page(directory) as other:
        mismatched_url = client.base_url.copy_with(port=urlsplit(other.url).port)
        assert client.get(mismatched_url).status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "museum.example"},
        {"Host": "localhost.example"},
        {"Origin": "http://museum.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(client, directory, headers):
    operation = {"type": "set_text", "field": "remarks", "value": "Another", "previous": ""}
    request = create_edit_request(client, operation)
    assert (
        client.post("api/inspections/result/edits", json=request, headers=headers).status_code
        == 403
    )
    assert not (directory / "edits.json").exists()


def test_a_tunnel_may_use_another_port(client):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.get("api/about", headers=headers).status_code == 200


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_request_is_refused(client, chunked):
    body = b" " * (16 * 2**20 + 1)
    response = client.post(
        "api/inspections/result/edits", content=iter([body]) if chunked else body
    )
    assert response.status_code == 413


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[" * 100_000, b'{"analysis": ""}'], ids=len)
def test_a_malformed_request_gets_a_one_line_error(client, body):
    response = client.post("api/inspections/result/edits", content=body)
    assert response.status_code == 400
    assert len(response.json()["error"].splitlines()) == 1


@pytest.mark.parametrize(
    "operation",
    [
        {"type": "set_photo", "photo": "AAAA"},
        {"type": "set_pitch", "value": 1e-300, "previous": 2.0},
        {"type": "set_text", "field": "remarks", "value": "x" * 10_001, "previous": ""},
    ],
    ids=lambda operation: operation["type"],
)
def test_an_invalid_edit_is_refused(client, directory, operation):
    response = client.post(
        "api/inspections/result/edits", json=create_edit_request(client, operation)
    )
    assert response.status_code == 400
    assert not (directory / "edits.json").exists()


@pytest.mark.parametrize(
    "path",
    [
        "api/inspections/%2e%2e/review",
        "%2e%2e/server.py",
        "api/inspections/result/map/pct/8",
        "api/inspections/result/playback",
    ],
)
def test_only_resources_of_the_result_are_served(client, path):
    assert client.get(path).status_code in (400, 404)


def test_a_busy_port_gives_a_one_line_error(directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"port {port}" in run_expecting_error(
            "report", directory, "--web", "--no-browser", "--port", port
        )
