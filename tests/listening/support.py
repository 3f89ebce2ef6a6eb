"""A small listening test that needs no study, and a server for it."""

import io
import re
import subprocess
import threading
from contextlib import contextmanager

import soundfile
import uvicorn

from optenh._internal.network import ANY_FREE_PORT, LOOPBACK, bind_server_socket
from optenh.listening.server import create_app
from optenh.listening.sessions import ListenerSessionStore
from optenh.listening.stimuli import MushraItem, write_mushra_test
from tests.support import COMMAND, FS, add_white_noise, load_speech

SNR_DB_BY_SYSTEM = {
    "unprocessed": 0,
    "defaults": 10,
    "tuned": 20,
    "trial1": 5,
    "trial2": 15,
    "trial3": 25,
}
SLIDER_COUNT = len(SNR_DB_BY_SYSTEM) + 2  # With the hidden reference and the anchor.


def write_small_test(test_directory, scene_count=1):
    """Write a test of 1 s of speech. The systems' input levels span 25 dB."""
    speech = load_speech()[FS // 2 : 3 * FS // 2]
    signals = {"reference": speech} | {
        system: add_white_noise(speech, snr_db, seed=snr_db) * 10 ** (-snr_db / 20)
        for system, snr_db in SNR_DB_BY_SYSTEM.items()
    }
    names = ["tune000", *(f"test{index:03d}" for index in range(scene_count))]
    stimuli = [(MushraItem(name=name, condition="near"), signals) for name in names]
    write_mushra_test(test_directory, stimuli, FS)


@contextmanager
def run_server_thread(test_directory):
    """Serve the test on a free loopback port, and yield its URL."""
    app = create_app(ListenerSessionStore(test_directory), LOOPBACK)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2))
    with bind_server_socket(None, ANY_FREE_PORT) as server_socket:
        _, port = server_socket.getsockname()
        thread = threading.Thread(target=server.run, args=([server_socket],))
        thread.start()
        try:
            yield f"http://{LOOPBACK}:{port}/"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def run_listen_command(study_directory, scene_count, *options):
    """Yield the URL of the test, and kill the server on exit."""
    command = [*COMMAND, "listen", study_directory, "--scenes", str(scene_count), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        finally:
            process.kill()


def download_signal(page, url, *, listener, page_index, slot):
    """Return the audio behind one slot, shape (samples,). Slot 0 is the open reference."""
    query = {"listener": listener, "page": page_index, "slot": slot}
    # A request on a reused connection fails if the server closes it as idle at that moment.
    response = page.request.get(f"{url}api/audio", params=query, headers={"Connection": "close"})
    return soundfile.read(io.BytesIO(response.body()))[0]


def wait_for_text(page, selector, text):
    page.locator(selector).filter(has_text=text).wait_for()


def wait_for_page(page, page_index):
    wait_for_text(page, "#page-counter", f"page {page_index + 1} of")


def submit_name(page, name):
    # The button is disabled while the page tries to resume the name in the URL's fragment.
    page.locator("#start-button:enabled").wait_for()
    page.fill("#listener-name", name)
    page.keyboard.press("Enter")
