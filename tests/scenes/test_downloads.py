"""Corpus downloads, from a server on loopback that these tests start."""

import hashlib
import io
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest
import soundfile

from optenh import InputError
from optenh.scenes import downloads
from optenh.study.config import load_study_config
from tests.support import FS, load_speech, sample_splits


class ArchiveHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        content = self.server.contents.get(self.path)
        if content is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: self.server.max_response_bytes])

    def log_message(self, *args):
        pass


class ArchiveServer(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), ArchiveHandler)
        self.contents = {}
        self.requested_paths = []
        self.max_response_bytes = None

    def add_archive(self, corpus, file_name, content):
        self.contents[f"/{file_name}"] = content
        url = f"http://127.0.0.1:{self.server_port}/{file_name}"
        archive = downloads.Archive(url, hashlib.sha256(content).hexdigest())
        downloads.CORPORA[corpus] = (*downloads.CORPORA.get(corpus, ()), archive)


def encode_audio(samples, file_format):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, FS, format=file_format)
    return buffer.getvalue()


def create_tar_archive(contents):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves two LibriSpeech archives. No other corpus or host is known during the test."""
    monkeypatch.setattr(downloads, "CORPORA", {})
    monkeypatch.setenv(downloads.CACHE_VARIABLE, str(tmp_path / "corpora"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ArchiveServer() as server:
        speech = encode_audio(load_speech(), "FLAC")
        for part, talkers in (("dev-clean", ["84", "174"]), ("test-clean", ["61", "121"])):
            names = [f"LibriSpeech/{part}/{talker}/7/{talker}-7-0000.flac" for talker in talkers]
            content = create_tar_archive(dict.fromkeys(names, speech))
            server.add_archive("librispeech", f"{part}.tar.gz", content)
        thread = Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_librispeech_is_downloaded_once_with_progress_on_stderr(server, capsys, caplog):
    splits = sample_splits(speech="librispeech")
    sample_splits(speech="librispeech")

    assert {spec.talker for spec in splits.tune + splits.test} == {"84", "174", "61", "121"}
    assert server.requested_paths == ["/dev-clean.tar.gz", "/test-clean.tar.gz"]
    assert list(downloads.get_corpora_directory().rglob("*.gz")) == []
    output = capsys.readouterr()
    assert "100%" in output.err
    assert caplog.text.count(f"Downloading librispeech to {downloads.get_corpora_directory()}") == 1
    assert output.out == ""


def test_demand_environment_is_in_one_split(server):
    noise = encode_audio(np.random.default_rng(0).uniform(-0.1, 0.1, 5 * FS), "WAV")
    for environment in ("DKITCHEN", "OOFFICE", "STRAFFIC"):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for channel in ("ch01", "ch02"):
                archive.writestr(f"{environment}/{channel}.wav", noise)
        server.add_archive("demand", f"{environment}_16k.zip", buffer.getvalue())

    splits = sample_splits(noise="demand")

    tune_labels = {spec.get_metadata()["noise_recording"] for spec in splits.tune}
    test_labels = {spec.get_metadata()["noise_recording"] for spec in splits.test}
    assert sorted([*tune_labels, *test_labels]) == ["DKITCHEN", "OOFFICE", "STRAFFIC"]


def test_loading_study_and_default_scenes_download_nothing(server):
    scenes = {"speech": "librispeech", "noise": "demand"}

    load_study_config({"enhancer": "se", "objective": "si_sdr", "scenes": scenes})
    sample_splits()

    assert server.requested_paths == []
    assert not downloads.get_corpora_directory().exists()


@pytest.mark.parametrize(
    ("content", "message"), [(None, r"can't download .*404"), (b"an error page", "SHA-256")]
)
def test_failed_download_leaves_no_corpus_and_resumes(server, content, message):
    intact_contents = server.contents
    server.contents = intact_contents | {"/test-clean.tar.gz": content}

    with pytest.raises(InputError, match=message):
        downloads.fetch_corpus("librispeech")

    assert not (downloads.get_corpora_directory() / "librispeech").exists()
    server.contents = intact_contents
    assert len(list(downloads.fetch_corpus("librispeech").rglob("*.flac"))) == 4
    assert server.requested_paths.count("/dev-clean.tar.gz") == 1


def test_broken_connection_leaves_no_partial_file(server):
    server.max_response_bytes = 1000

    with pytest.raises(InputError, match="run the command again"):
        downloads.fetch_corpus("librispeech")

    assert list(downloads.get_corpora_directory().glob("*/*")) == []


def test_interrupted_extraction_leaves_no_audio(server, monkeypatch):
    extract_all = tarfile.TarFile.extractall

    def extract_and_interrupt(*args, **kwargs):
        extract_all(*args, **kwargs)
        raise KeyboardInterrupt

    monkeypatch.setattr(tarfile.TarFile, "extractall", extract_and_interrupt)

    with pytest.raises(KeyboardInterrupt):
        downloads.fetch_corpus("librispeech")

    assert list(downloads.get_corpora_directory().rglob("*.flac")) == []


def test_archive_member_outside_corpus_is_refused(server, tmp_path):
    server.add_archive("demand", "a.tar.gz", create_tar_archive({"../../outside.txt": b"text"}))

    with pytest.raises(InputError, match="can't extract"):
        downloads.fetch_corpus("demand")

    assert list(tmp_path.rglob("outside.txt")) == []


def test_unusable_cache_directory_is_reported(server, tmp_path):
    (tmp_path / "corpora").write_text("a file")

    with pytest.raises(InputError, match="set OPTENH_CORPORA"):
        downloads.fetch_corpus("librispeech")
