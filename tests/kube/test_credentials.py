import base64
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from stowage.errors import InputError
from stowage.kube.client import ApiError, Client
from stowage.kube.credentials import authorization, load_configuration


def kubeconfig(tmp_path, server="https://127.0.0.1:1", **user):
    path = tmp_path / "kubeconfig"
    content = {
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "u", "user": {"token": "secret", **user}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    path.write_text(yaml.safe_dump(content))
    return path


def set_proxy(monkeypatch, address, no_proxy=""):
    for name, value in {"https_proxy": address, "no_proxy": no_proxy}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)


@pytest.mark.parametrize("token", ["secret", "secret\n", "secret\r\n"])
def test_a_token_is_read(tmp_path, token):
    assert authorization(load_configuration(kubeconfig(tmp_path, token=token))) == "Bearer secret"


def test_impersonation_is_refused_rather_than_ignored(tmp_path):
    with pytest.raises(InputError, match="impersonates"):
        load_configuration(kubeconfig(tmp_path, **{"as": "ann"}))


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("https://192.0.2.1:443", "", True),
        ("https://192.0.2.1:443", "localhost,198.51.100.0/24", True),
        ("https://192.0.2.1:443", "192.0.2.1", False),
        ("https://192.0.2.1:443", ".svc, 192.0.2.0/24", False),
        ("https://[2001:db8::1]:443", "2001:db8::1", False),
        ("https://api.cluster.example", ".cluster.example", False),
        ("https://api.cluster.example", "*", False),
        ("https://127.0.0.1:1", "", False),
    ],
)
def test_the_proxy_that_kopf_is_given_follows_no_proxy(
    tmp_path, monkeypatch, server, no_proxy, proxied
):
    """Nothing connects: the configuration is only loaded."""
    set_proxy(monkeypatch, "http://proxy.example:3128", no_proxy)
    path = kubeconfig(tmp_path, server)
    assert load_configuration(path).proxy == ("http://proxy.example:3128" if proxied else None)


class RefusingProxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.logins.append(self.headers["Proxy-Authorization"])
        self.send_error(503)

    def log_message(self, *_):
        pass


def shown(error):
    return "".join(traceback.format_exception(error))


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_gets_its_login_and_no_error_shows_a_password(tmp_path, monkeypatch, scheme):
    path = kubeconfig(tmp_path, "https://bob:neverShown@api.cluster.example")
    with ThreadingHTTPServer(("127.0.0.1", 0), RefusingProxy) as proxy:
        proxy.logins = []
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        set_proxy(monkeypatch, f"{scheme}ann:neverShown%2F@127.0.0.1:{proxy.server_port}")
        with pytest.raises(ApiError, match=r"at https://api\.cluster\.example: .*503") as caught:
            Client(path).get("/version")
        proxy.shutdown()
    assert set(proxy.logins) == {f"Basic {base64.b64encode(b'ann:neverShown/').decode()}"}
    assert "neverShown" not in shown(caught.value)


@pytest.mark.parametrize(
    "address", ["http://ann:neverShown/x@proxy.example", "ftp://ann:neverShown@proxy.example"]
)
def test_a_bad_proxy_is_refused_without_its_password(tmp_path, monkeypatch, address):
    set_proxy(monkeypatch, address)
    with pytest.raises(InputError, match="is not an address such as") as caught:
        Client(kubeconfig(tmp_path, "https://api.cluster.example"))
    assert "neverShown" not in shown(caught.value)
