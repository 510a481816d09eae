"""A stand-in for W&B's server on loopback, which the real client can log to and sync with.

It keeps every history line that it is sent, so that a test sees a row that arrives twice.
"""

import gzip
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DEFAULT_ENTITY = "me"


@dataclass
class ServerRun:
    id: str
    entity: str
    project: str
    group: str = ""
    job_type: str = ""
    config: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    files: set = field(default_factory=set)
    exit_code: int | None = None

    @property
    def steps(self):
        return [row["step"] for row in self.history if "step" in row]


class WandbServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = {}
        self.requests = []  # the path and body of each
        self.ignores = lambda path, body: False  # whether a request is never answered
        self.refuses = lambda path, body: None  # the HTTP status of a refusal
        self.delay = 0.0
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def environment(self):
        """Point the client here. As its proxy too, so that no request can leave for elsewhere."""
        return {
            "WANDB_BASE_URL": self.url,
            "WANDB_API_KEY": "0" * 40,
            "WANDB_MODE": "online",
            "WANDB_ERROR_REPORTING": "false",
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), self.url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        }

    @property
    def requests_for_other_hosts(self):
        return [path for path, _ in self.requests if not path.startswith("/")]

    def of_kind(self, job_type):
        return [run for run in [*self.runs.values()] if run.job_type == job_type]

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Stay silent, since tests kill clients in the middle of a request."""

    def graphql(self, query, variables):
        operation = re.search(r"(?:query|mutation)\s+(\w+)", query)[1]
        entity = variables.get("entity") or DEFAULT_ENTITY
        project = variables.get("project")
        if operation == "UpsertBucket":
            return {"upsertBucket": {"bucket": self._upsert(entity, project, variables)}}
        if operation == "RunResumeStatus":
            run = self.runs.get((entity, project, variables["name"]))
            return {"model": {"entity": {"name": entity}, "bucket": run and _resume_status(run)}}
        if operation == "Run":
            run = self.runs.get((entity, project, variables["name"]))
            state = run and {0: "finished", None: "running"}.get(run.exit_code, "failed")
            return {"project": {"run": run and {"name": run.id, "state": state, "config": "{}"}}}
        if operation == "CreateRunFiles":
            run = self.runs[entity, project, variables["run"]]
            run.files.update(variables["files"])
            files = [{"name": n, "uploadUrl": f"{self.url}/upload"} for n in variables["files"]]
            return {"createRunFiles": {"runID": run.id, "uploadHeaders": [], "files": files}}
        if operation == "ArtifactType":
            return {"project": None}
        if operation == "CreateArtifact":  # a table; "COMMITTED" says that it is stored already
            artifact = {"id": "table", "state": "COMMITTED", "artifactSequence": {}}
            return {"createArtifact": {"artifact": artifact}}
        if "viewer" in query:
            viewer = {"id": "1", "entity": entity, "username": entity, "flags": "{}"}
            return {"viewer": viewer | {"teams": {"edges": []}}}
        return {}

    def _upsert(self, entity, project, variables):
        name = variables["name"]
        run = self.runs.setdefault((entity, project, name), ServerRun(name, entity, project))
        run.exit_code = None
        run.group = variables.get("groupName") or run.group
        run.job_type = variables.get("jobType") or run.job_type
        config = json.loads(variables.get("config") or "{}")
        run.config |= {key: entry["value"] for key, entry in config.items()}
        return {"id": name, "name": name, "project": {"name": project, "entity": {"name": entity}}}

    def stream(self, entity, project, name, message):
        run, files = self.runs[entity, project, name], message.get("files", {})
        run.history += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", ()))
        for line in files.get("wandb-summary.json", {}).get("content", ()):
            run.summary = json.loads(line)
        if message.get("complete"):
            run.exit_code = message["exitcode"]
        return {}


def _resume_status(run):
    return {
        "id": run.id,
        "name": run.id,
        "summaryMetrics": json.dumps(run.summary),
        "historyLineCount": len(run.history),
        "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
        "logLineCount": 0,
        "eventsLineCount": 0,
        "eventsTail": "[]",
        "config": json.dumps({key: {"value": value} for key, value in run.config.items()}),
        "wandbConfig": '{"t": 1}',
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, content = self.server, self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Content-Encoding"] == "gzip":
            content = gzip.decompress(content)
        body = content.decode(errors="replace")
        server.requests.append((self.path, body))
        if server.ignores(self.path, body):
            server.closed.wait()
            return
        time.sleep(server.delay)
        if status := server.refuses(self.path, body):
            self._answer(status, {"errors": [{"message": "a planted refusal"}]})
        elif self.path == "/graphql":
            request = json.loads(body)
            data = server.graphql(request["query"], request.get("variables") or {})
            self._answer(200, {"data": data})
        elif run := re.fullmatch("/files/(.+)/(.+)/(.+)/file_stream", self.path):
            self._answer(200, server.stream(*run.groups(), json.loads(body)))
        else:
            self._answer(200 if self.path == "/upload" else 404, {})

    do_GET = do_PUT = do_CONNECT = do_POST

    def _answer(self, status, reply):
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
