"""Finds the cluster and how to log in to it, through the official client's loaders."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import yaml
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.client.rest import is_socks_proxy_url, should_bypass_proxies
from urllib3.exceptions import LocationParseError
from urllib3.util import make_headers, parse_url

from stowage.errors import InputError


def load_configuration(kubeconfig: Path | None = None, context: str | None = None) -> Any:
    """Uses `kubeconfig`, else $KUBECONFIG, else the pod's account, else ~/.kube/config."""
    configuration = Configuration()
    files = str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
    if kubeconfig and not kubeconfig.expanduser().is_file():
        raise InputError(f"the kubeconfig {kubeconfig} does not exist")
    try:
        if not files and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration=configuration)
        else:
            config.load_kube_config(
                config_file=files,
                context=context,
                client_configuration=configuration,
                persist_config=False,
            )
            _refuse_impersonation(files, context)
    except (config.ConfigException, yaml.YAMLError, OSError, TypeError, ValueError) as error:
        raise InputError(
            f"no cluster is set up in {files or 'the default kubeconfig'} ({error}). "
            "Name one with --kubeconfig."
        ) from error
    # As with kubectl, $HTTPS_PROXY does not apply to this machine. $NO_PROXY is applied here
    # because kopf is given only the proxy.
    local = _is_loopback(urlsplit(configuration.host).hostname or "")
    if local or should_bypass_proxies(configuration.host, configuration.no_proxy or ""):
        configuration.proxy = None
    if configuration.proxy and not is_socks_proxy_url(configuration.proxy):
        _set_up_http_proxy(configuration)
    return configuration


def without_login(url: str) -> str:
    """For an address that an error or a log may show."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _set_up_http_proxy(configuration: Any) -> None:
    """As for kubectl, the scheme is optional. urllib3 sends a login only if it is in a header."""
    proxy = configuration.proxy
    # The parser's own error quotes the address, password included.
    refusal = InputError(
        "the proxy in $HTTPS_PROXY or the kubeconfig is not an address such as "
        "http://proxy:3128. In a password, write / as %2F."
    )
    try:
        address = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    except LocationParseError:
        raise refusal from None
    if address.scheme not in ("http", "https") or not address.host:
        raise refusal
    configuration.proxy = address.url
    if address.auth:
        configuration.proxy_headers = make_headers(proxy_basic_auth=unquote(address.auth))


def _refuse_impersonation(files: str | None, context: str | None) -> None:
    """Refuses `as` in a kubeconfig: the client ignores it and would use the real user's rights."""
    merged = config.kube_config.KubeConfigMerger(
        files or config.KUBE_CONFIG_DEFAULT_LOCATION
    ).config
    chosen = merged["contexts"].get_with_name(context or merged["current-context"])["context"]
    users = merged.safe_get("users") and merged["users"]
    entry = users.get_with_name(chosen.safe_get("user"), safe=True) if users else None
    if entry and (entry.safe_get("user") or {}).get("as"):
        raise ValueError("its user impersonates another, which Stowage does not support")


def _is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or host.startswith("127.")


def authorization(configuration: Any) -> str | None:
    """The Authorization header, with the token read again if it has rotated or expired."""
    setting = configuration.auth_settings().get("BearerToken")
    return setting["value"].strip() if setting else None
