"""The example hook, run by the recorder, against a server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from nvml_sim import Simulator, busy_machine, wait_until

WEBHOOK = Path(__file__).parents[3] / "packaging/hooks/webhook"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.agent = self.headers["User-Agent"]
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_it_posts_an_event_and_a_refusal_is_logged(server, tmp_path):
    simulator = Simulator(tmp_path, busy_machine(1, []))
    simulator.env |= {"WEBHOOK_URL": f"http://127.0.0.1:{server.server_port}/", "no_proxy": "*"}

    def events():
        return "".join(path.read_text() for path in simulator.logs.glob("events-*"))

    def log_xid(line):
        with open(tmp_path / "kmsg", "a") as kmsg:
            kmsg.write(f"NVRM: Xid (PCI:0000:18:00): {line}\n")

    with simulator.run(simulator.recorder("--interval", "100ms", "--on-event", str(WEBHOOK))):
        wait_until("the start", lambda: "gpu_found" in events())
        log_xid("31, name=<!channel> @all")
        wait_until("a post", lambda: server.posts)
        server.status = 500
        log_xid("13, another")
        wait_until("the failure", lambda: "hook_failed" in events())

    assert server.agent == "gpulogd-webhook"
    post = server.posts[0]
    assert (post["event"]["event"], post["event"]["code"]) == ("xid", 31)
    assert post["text"].startswith("warning: xid on ") and "&lt;!channel&gt;" in post["text"]
    assert "@all" in post["event"]["message"] and "@all" not in post["text"]
