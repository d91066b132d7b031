"""Load on a real vLLM raises a Bento's count, and the count then falls with no answer cut short.

The controller and the control plane are real. Each replica's pod gets the address of a vLLM that
was started from its rendered command, and the test stops that vLLM as a kubelet would.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from stowage.api import keys
from stowage.api.base import to_data
from stowage.kube.kinds import PODS
from tests.cluster.conftest import (  # noqa: F401
    bentos,
    binaries,
    cluster,
    controller,
    kubelet,
    namespace,
)
from tests.cluster.harness import eventually
from tests.engines.servers import CHAT_MODEL, NODES, _free_port, serve, vllm_bento
from tests.engines.test_vllm_drain import stop

CONTROLLER_ARGS = ("--scrape-interval=2",)
# Replicas share a port, so each needs an address of its own.
HOSTS = ("127.0.0.1", "127.0.0.2")
SERVING = {"maxContext": 256, "concurrency": 8, "inputTokens": 36, "outputTokens": 16}
# The clients' queue must miss this target also on a fast CPU, or one replica would be enough.
SERVING |= {"targetFirstTokenSeconds": 0.25}
CLIENTS, LONG_ANSWER = 20, 80


def replica_on(host, port):
    bento = vllm_bento(CHAT_MODEL, SERVING | {"port": port}, args=["--host", host])
    pod = bento["spec"]["template"]["spec"]
    # With no sleep, SIGTERM comes in the middle of the answer however fast the machine is.
    pod["containers"][0]["lifecycle"] = {"preStop": {"sleep": {"seconds": 0}}}
    pod["terminationGracePeriodSeconds"] = 240
    return serve(bento, host=host)


def ask(server, tokens, on_token=lambda _: None):
    usage = {"include_usage": True}
    request = server.chat("Tell a story.", max_tokens=tokens, stream_options=usage, ignore_eos=True)
    events = []
    for event in server.stream("/v1/chat/completions", request):
        events.append(event)
        on_token(len(events))
    assert events[-2]["choices"][0]["finish_reason"] == "length", server.log()
    assert events[-1]["usage"]["completion_tokens"] == tokens


def pod_of(bentos, replica):  # noqa: F811
    pods = (each for each in bentos.children(PODS) if each["status"].get("podIP"))
    return next(
        (p for p in pods if p["metadata"]["labels"][keys.REPLICA_LABEL] == str(replica)), None
    )


def connect(bentos, replica):  # noqa: F811
    name = eventually(lambda: pod_of(bentos, replica))["metadata"]["name"]
    status = {"podIP": HOSTS[replica], "podIPs": [{"ip": HOSTS[replica]}]}
    bentos.client.patch(PODS.path(bentos.namespace, name, "status"), {"status": status})


def test_load_raises_the_count_and_it_falls_with_no_answer_cut(cluster, kubelet, bentos):  # noqa: F811
    def status():
        return bentos.get("chat")["status"]

    def keep_asking():
        while not enough.is_set():
            ask(first, SERVING["outputTokens"])
            answered_at.append(time.monotonic())

    def capacity_is_corrected():
        """The prediction is for an L4. The clients show what this CPU really carries."""
        predicted = first.replica.placement.spec.prediction.max_requests_per_second
        factor = status()["autoscale"].get("capacityFactor")
        if not factor or len(answered_at) < CLIENTS:
            return False
        measured = len(answered_at) / (answered_at[-1] - started_at)
        return factor * predicted < 1.25 * measured

    def stop_if_deleted(tokens):
        if tokens < LONG_ANSWER / 2 and not stopped and not pod_of(bentos, 1):
            stopped.append(stop(second, 0))

    port, enough, stopped, answered_at = _free_port(), threading.Event(), [], []
    cluster.add_nodes(NODES)
    with ExitStack() as stack, ThreadPoolExecutor(CLIENTS) as pool:
        first, second = pool.map(lambda host: stack.enter_context(replica_on(host, port)), HOSTS)
        autoscale = {"maxReplicas": 2, "scaleDownDelaySeconds": 5}
        bentos.create("chat", **to_data(first.replica.spec), autoscale=autoscale)
        connect(bentos, 0)
        bentos.condition("chat", "Autoscaling", "True", "FollowsLoad")
        assert status()["desiredReplicas"] == 1

        started_at = time.monotonic()
        clients = [pool.submit(keep_asking) for _ in range(CLIENTS)]
        try:
            eventually(lambda: status()["desiredReplicas"] == 2, timeout=180)
            eventually(capacity_is_corrected, timeout=180)
        finally:
            enough.set()

        connect(bentos, 1)
        deadline = time.monotonic() + 180
        while not stopped:
            assert time.monotonic() < deadline, status()
            ask(second, LONG_ANSWER, stop_if_deleted)
        assert second.processes[0].wait(90) == 0, second.log()
        # The first replica may still be working off its queue, so the count can rise again by now.
        said = [each["message"] for each in bentos.events("chat") if each["reason"] == "Scaled"]
        assert any(each.startswith("From 2 to 1 replica") for each in said), said
        for each in clients:
            each.result()
