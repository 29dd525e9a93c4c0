"""The built proxy, between a caller and an EC2 that records what it is sent."""

import contextlib
import re
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import yaml
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from harness.processes import ACCOUNT, REGION, REPO, Pod, aws_environment, built, free_port, session, until
from harness.rollcall import Rollcall

SUBNETS = "Action=DescribeSubnets&Version=2016-11-15&Filter.1.Name=tag%3Atier&Filter.1.Value.1=a"
SAVED = 'rollcall_proxy_saved_calls_total{action="DescribeSubnets"}'
WAITING = "rollcall_proxy_waiting_calls"
REPLIES_AT_ONCE = 24
FORM = {"content-type": "application/x-www-form-urlencoded"}


class Recorder(BaseHTTPRequestHandler):
    def record(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.received.append((self.command, self.path, self.headers, body))
        self.server.may_reply.wait()
        status, reply = self.server.reply
        self.send_response(status)
        self.send_header("x-amzn-requestid", "request-1")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply[:-1])
        self.server.nearly_sent.append(self.path)
        self.server.may_finish.wait()
        self.wfile.write(reply[-1:])

    do_GET = do_POST = record

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        """Tests end the proxy in the middle of a reply."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


@pytest.fixture
def ec2():
    with Server(("127.0.0.1", 0), Recorder) as server:
        server.received, server.nearly_sent, server.reply = [], [], (200, b"<Response/>")
        server.may_reply, server.may_finish = threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.may_reply.set()
        server.may_finish.set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def start(folder, ec2_url, endpoint=None, **settings):
    env = aws_environment(ec2_url) | {"AWS_ACCOUNT_ID": ACCOUNT, "AWS_SESSION_TOKEN": "secret-token"} | settings
    endpoint = endpoint or f"http://127.0.0.1:{free_port()}"
    return Pod([built("rollcall-proxy"), "--listen=127.0.0.1:0", "--endpoint", endpoint], folder / "proxy.log", env)


def post(proxy, form, headers=None):
    return session().post(proxy.url, data=form, headers=FORM | (headers or {}), timeout=60)


def connect(proxy):
    caller = socket.create_connection(("127.0.0.1", urlsplit(proxy.url).port), timeout=120)
    # Left to grow, the buffer could take a whole reply.
    caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    return caller


def begin_call(caller):
    caller.sendall(b"GET /?Action=DescribeImages HTTP/1.1\r\nhost: localhost\r\n\r\n")
    assert caller.recv(12) == b"HTTP/1.1 200"


def has_stopped_listening(proxy):
    with contextlib.suppress(ConnectionError), connect(proxy):
        return False
    return True


def subnet(number, tier="a", free=250):
    place = {"vpc_id": "vpc-1", "zone": f"{REGION}a", "zone_id": "usw2-az2", "map_public_ip": False}
    return place | {"id": f"subnet-{number}", "available_ips": free, "tags": {"tier": tier}}


def test_botocore_computes_the_same_signatures(tmp_path, ec2):
    with start(tmp_path, ec2.url) as proxy:
        post(proxy, "Action=CreateTags&Tag.1.Value=a+b%2B%C3%A9", {"x-amz-security-token": "the-callers"})
        session().get(f"{proxy.url}/?Action=DescribeInstances&Filter.1.Value.1=a%20b%2F%2A")

    assert len(ec2.received) == 2
    for method, path, headers, body in ec2.received:
        signed = re.search("SignedHeaders=([^,]*)", headers["authorization"])[1].split(";")
        request = AWSRequest(method, ec2.url + path, {name: headers[name] for name in signed}, body)
        request.context["timestamp"] = headers["x-amz-date"]
        auth = SigV4Auth(Credentials("testing", "testing", "secret-token"), "ec2", REGION)
        signature = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
        assert headers["authorization"].endswith(f"Signature={signature}")
        assert request.headers["x-amz-security-token"] == "secret-token"


def test_with_rollcall_down_every_reply_passes_unchanged_and_no_secret_is_logged(tmp_path, ec2):
    refusal = b"<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>"
    forms = [SUBNETS, SUBNETS + "&NextToken=2", "Action=RunInstances&UserData=secret-script"]
    with start(tmp_path, ec2.url) as proxy:
        for ec2.reply in [(503, refusal), (200, b"<subnetSet>" + b"x" * 8_000_000), (200, b"\xff")]:
            for form in forms:
                reply = post(proxy, form)
                assert (reply.status_code, reply.content) == ec2.reply
                assert reply.headers["x-amzn-requestid"] == "request-1"
        assert proxy.get("/readyz").ok
    assert [body.decode() for *_, body in ec2.received] == forms * 3
    assert "secret" not in proxy.log.read_text()


def test_a_bad_request_gets_an_error_in_ec2s_shape_and_goes_no_further(tmp_path, ec2):
    elsewhere = {"authorization": "AWS4-HMAC-SHA256 Credential=key/20260609/eu-west-1/ec2/aws4_request"}
    with start(tmp_path, ec2.url) as proxy:
        for form, headers, code in [
            (b"\xff\x00", {}, "MissingAction"),
            ("", {"content-length": "5000000"}, "RequestEntityTooLarge"),
            (SUBNETS, {"origin": "https://example.com"}, "UnauthorizedOperation"),
            (SUBNETS, elsewhere, "AuthFailure"),
        ]:
            assert f"<Errors><Error><Code>{code}</Code>" in post(proxy, form, headers).text
        rebound = session().get(f"{proxy.url}/?{SUBNETS}", headers={"host": "page.example"})
        assert "UnauthorizedOperation" in rebound.text
    assert ec2.received == []


@pytest.mark.parametrize(
    ("calls", "form", "reply_bytes"),
    [(40, "Action=CreateFleet&Padding=" + "x" * 3_900_000, 100), (200, SUBNETS, 500_000)],
    ids=["large requests", "large replies"],
)
def test_a_burst_is_answered_within_the_sidecars_memory_limit(tmp_path, ec2, calls, form, reply_bytes):
    (sidecar,) = yaml.safe_load((REPO / "infra/karpenter-values.yaml").read_text())["initContainers"]
    limit = int(sidecar["resources"]["limits"]["memory"].removesuffix("Mi"))
    ec2.reply = (200, b"x" * reply_bytes)
    ec2.may_reply.clear()
    ec2.may_finish.clear()
    with start(tmp_path, ec2.url) as proxy, ThreadPoolExecutor(calls) as pool:
        replies = [pool.submit(post, proxy, form) for _ in range(calls)]
        # Lets in all the requests that the proxy will take at once, and then all the replies.
        until(lambda: len(ec2.received) + proxy.metrics().get(WAITING, 0) == calls)
        ec2.may_reply.set()
        until(lambda: len(ec2.nearly_sent) + proxy.metrics().get(WAITING, 0) >= calls)
        ec2.may_finish.set()
        assert [len(reply.result().content) for reply in replies] == [reply_bytes] * calls
        assert proxy.peak_megabytes() < limit
        assert proxy.metrics()[WAITING] == 0


def test_callers_that_stop_reading_lose_their_room_and_those_that_wait_or_idle_lose_nothing(tmp_path, ec2):
    ec2.reply = (200, b"x" * 16_000_000)
    with start(tmp_path, ec2.url) as proxy, contextlib.ExitStack() as callers, ThreadPoolExecutor() as pool:
        idle = callers.enter_context(connect(proxy))
        for _ in range(REPLIES_AT_ONCE):
            begin_call(callers.enter_context(connect(proxy)))
        launch = pool.submit(post, proxy, "Action=CreateFleet")
        until(lambda: proxy.metrics()[WAITING] == 1)
        assert launch.result().content == ec2.reply[1]
        begin_call(idle)


def test_a_launch_in_flight_at_sigterm_is_answered(tmp_path, ec2):
    ec2.may_reply.clear()
    with start(tmp_path, ec2.url) as proxy, ThreadPoolExecutor() as pool:
        launch = pool.submit(post, proxy, "Action=CreateFleet")
        until(lambda: ec2.received)
        proxy.child.send_signal(signal.SIGTERM)
        until(lambda: has_stopped_listening(proxy))
        ec2.may_reply.set()
        assert launch.result().ok
        assert proxy.child.wait(timeout=60) == 0


def test_calls_are_saved_while_changes_and_free_addresses_still_show(tmp_path, aws):
    aws.script(subnets=[subnet(1), subnet(2, "b")])
    with Rollcall(tmp_path, aws.url, "--no-schedule") as rollcall, start(tmp_path, aws.url, rollcall.url) as proxy:
        direct = post(aws, SUBNETS).text

        def is_saved():
            rollcall.sweep()
            return post(proxy, SUBNETS).text == direct and proxy.metrics()[SAVED]

        until(is_saved, pause=1)
        aws.script(subnets=[subnet(1, free=7), subnet(2)])
        direct = post(aws, SUBNETS).text
        assert "subnet-2" in direct
        until(is_saved, pause=1)


def test_another_accounts_rollcall_is_never_used(tmp_path, aws, rollcall):
    with start(tmp_path, aws.url, rollcall.url, AWS_ACCOUNT_ID="444455556666") as proxy:
        proxy.printed("not account 444455556666")
        assert proxy.metrics()["rollcall_proxy_using_rollcall"] == 0
