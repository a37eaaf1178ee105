import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from data_pipelines.downloads import RawFile, fetch
from data_pipelines.errors import DataError

CONTENT = b"readings" * 1000


@pytest.fixture
def server(tmp_path, no_network):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = self.server.replies.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.file = RawFile("a.txt", f"http://127.0.0.1:{server.server_port}/a", hashlib.sha256(CONTENT).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once(server):
    server.replies = [(200, CONTENT), (500, b"")]
    for _ in range(2):
        assert (fetch("set", [server.file]) / "a.txt").read_bytes() == CONTENT
    assert len(server.replies) == 1


def test_jobs_that_start_together_share_one_download(server):
    server.replies = [(200, CONTENT)] * 8
    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(lambda _: fetch("set", [server.file]), range(8)))
    assert {(folder / "a.txt").read_bytes() for folder in folders} == {CONTENT}
    assert len(server.replies) == 7


@pytest.mark.parametrize("reply", [(404, b""), (200, CONTENT[:100]), (200, CONTENT[::-1])])
def test_a_broken_download_names_the_place_and_leaves_nothing(server, reply, tmp_path):
    server.replies = [reply, (200, CONTENT)]
    with pytest.raises(DataError, match=f"put the data set's files in {tmp_path}/cache/set"):
        fetch("set", [server.file])
    assert not list(tmp_path.glob("cache/set/[!.]*"))
    assert (fetch("set", [server.file]) / "a.txt").read_bytes() == CONTENT


def test_local_files_come_first_and_are_checked(server, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHMAMBA_DATA", str(tmp_path / "data"))
    file = tmp_path / "data" / "set" / "a.txt"
    file.parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    assert fetch("set", [server.file]) == file.parent
    file.write_bytes(CONTENT[:-1])
    with pytest.raises(DataError, match=f"{file} is damaged"):
        fetch("set", [server.file])
    assert list(file.parent.iterdir()) == [file]
