from base64 import b64encode

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from streamjobs.config import HttpConfig
from streamjobs.web.guard import admit


def status(headers, path="/api/job", **http):
    try:
        admit(make_mocked_request("GET", path, {"Host": "localhost"} | headers), HttpConfig(**http))
    except web.HTTPException as refusal:
        return refusal.status
    return 200


@pytest.mark.parametrize("host", ["localhost:6066", "127.0.0.1", "[::1]:6066"])
def test_loopback_needs_no_token(host):
    assert status({"Host": host}) == 200


@pytest.mark.parametrize(
    "host", ["shop.example", "localhost.example", "127.0.0.1.example", "[", ""]
)
def test_loopback_refuses_a_foreign_host_header(host):
    assert status({"Host": host}) == 403


@pytest.mark.parametrize("token", [None, ""])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "worker.example"])
def test_any_other_address_is_off_without_a_token(host, token):
    assert status({"Authorization": "Bearer "}, host=host, token=token) == 403


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
@pytest.mark.parametrize(
    ("authorization", "expected"),
    [
        ("Bearer sé:same", 200),
        ("Basic " + b64encode("anyone:sé:same".encode()).decode(), 200),
        ("Bearer sé:sam", 401),
        ("Basic not base 64é", 401),
        ("", 401),
    ],
)
def test_a_token_is_required_once_set(host, authorization, expected):
    headers = {"Host": "worker.example", "Authorization": authorization}
    assert status(headers, host=host, token="sé:same") == expected


def test_another_site_may_link_to_the_page_but_not_use_the_api():
    assert status({"Sec-Fetch-Site": "cross-site"}, "/") == 200
    assert status({"Sec-Fetch-Site": "cross-site"}, "/api/query") == 403
