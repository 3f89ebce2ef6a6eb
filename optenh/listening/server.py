"""The web server of a listening test. The test is blind: no URL or response names a system."""

import socket
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from optenh._internal.network import LOOPBACK
from optenh.listening.sessions import ListenerSessionStore

STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_REQUEST_BYTES = 50_000
MAX_NAME_LENGTH = 80
# At least one visible character, no control characters, and no whitespace at either end. Format
# characters are valid, because Persian, Indic scripts and emoji need the zero-width joiners.
NAME_PATTERN = r"^([^\s\p{Cc}]\P{Cc}*)?[^\s\p{Cf}\p{Cc}](\P{Cc}*[^\s\p{Cc}])?$"
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}

ListenerName = Annotated[str, Field(max_length=MAX_NAME_LENGTH, pattern=NAME_PATTERN)]
ListenerQuery = Annotated[str, Query(max_length=MAX_NAME_LENGTH, pattern=NAME_PATTERN)]
IndexQuery = Annotated[int, Query(ge=0)]


class SessionRequest(BaseModel):
    """The body of `POST /api/session`.

    Attributes:
        session_id: The ID that this browser has stored for the name, if any.
        replace_existing: Whether the listener has confirmed that a name in use is their own.
    """

    listener: ListenerName
    session_id: str | None = None
    replace_existing: bool = False


class SessionResponse(BaseModel):
    """The response of `POST /api/session`. `session_id` is None if the name is in use."""

    session_id: str | None


class Answer(BaseModel):
    """The body of `POST /api/answer`.

    Attributes:
        token: From `GET /api/page`. It proves that this server sent the page, for this test.
        session_id: From `POST /api/session`.
        page: The page index.
        ratings: One for each slider, from left to right.
    """

    listener: ListenerName
    token: str
    session_id: str | None = None
    page: int = Field(ge=0)
    ratings: list[Annotated[int, Field(ge=0, le=100)]]
    comment: str = Field("", max_length=2_000)


class PageState(BaseModel):
    """The next page of a listener. After the last page, only the first three fields are sent.

    Attributes:
        page: The page index. It equals `pages` when the listener has finished.
        pages: The page count.
        token: To be sent back with the answer.
        scale: The name of the rating scale.
        training: Whether this is a practice page.
        count: The number of sliders.
    """

    page: int
    pages: int
    token: str
    scale: str | None = None
    training: bool | None = None
    count: int | None = None


def create_app(session_store: ListenerSessionStore, host: str) -> FastAPI:
    """Return the web application for a server that is bound to the IP address `host`."""
    app = FastAPI(openapi_url=None)
    if host == LOOPBACK:  # Prevents DNS rebinding by another site.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
    app.middleware("http")(_apply_security_policy)
    app.exception_handler(OSError)(_report_storage_error)

    @app.post("/api/session")
    def post_session(request: SessionRequest) -> SessionResponse:
        session_id = request.session_id
        if session_id is None or session_id != session_store.get_session_id(request.listener):
            session_id = session_store.start_session(
                request.listener, replace_existing=request.replace_existing
            )
        return SessionResponse(session_id=session_id)

    @app.get("/api/page", response_model_exclude_none=True)
    def get_next_page(listener: ListenerQuery) -> PageState:
        return _get_page_state(session_store, listener)

    @app.get("/api/audio")
    def get_audio(listener: ListenerQuery, page: IndexQuery, slot: IndexQuery) -> Response:
        try:
            return Response(session_store.read_audio(listener, page, slot), media_type="audio/wav")
        except IndexError:
            raise HTTPException(HTTPStatus.NOT_FOUND) from None

    @app.post("/api/answer", response_model_exclude_none=True)
    def post_answer(answer: Answer) -> PageState:
        _check_answer(session_store, answer)
        _save_answer(session_store, answer)
        return _get_page_state(session_store, answer.listener)

    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return app


def run_server(session_store: ListenerSessionStore, server_socket: socket.socket) -> None:
    """Serve the test on the bound `server_socket` until Ctrl-C."""
    host, *_ = server_socket.getsockname()
    app = create_app(session_store, host)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([server_socket])


async def _apply_security_policy(
    request: Request, call_next: Callable[[Request], Awaitable[Response]]
) -> Response:
    """Reject POST bodies of excessive or undeclared size, and add `SECURITY_HEADERS`."""
    if request.method == "POST":
        content_length = request.headers.get("content-length")
        if content_length is None or int(content_length) > MAX_REQUEST_BYTES:
            return Response(status_code=HTTPStatus.CONTENT_TOO_LARGE)
    response = await call_next(request)
    response.headers.update(SECURITY_HEADERS)
    return response


def _report_storage_error(_: Request, error: OSError) -> Response:
    detail = f"The server can't access the test's files: {error.strerror}."
    return JSONResponse({"detail": detail}, HTTPStatus.INSUFFICIENT_STORAGE)


def _get_page_state(session_store: ListenerSessionStore, listener: str) -> PageState:
    pages = session_store.list_pages(listener)
    page_index = session_store.get_next_page_index(listener)
    state = PageState(page=page_index, pages=len(pages), token=session_store.get_token(listener))
    if page_index < len(pages):
        page = pages[page_index]
        state.scale = page.scale
        state.training = page.is_training
        state.count = len(page.systems)
    return state


def _check_answer(session_store: ListenerSessionStore, answer: Answer) -> None:
    """Raise an `HTTPException`, whose text the listener reads, unless `answer` is valid."""
    pages = session_store.list_pages(answer.listener)
    max_page_index = min(session_store.get_next_page_index(answer.listener), len(pages) - 1)
    if answer.token != session_store.get_token(answer.listener) or answer.page > max_page_index:
        raise HTTPException(HTTPStatus.CONFLICT, "That page is not the test's current one.")
    if answer.session_id != session_store.get_session_id(answer.listener):
        raise HTTPException(
            HTTPStatus.CONFLICT,
            "That page was not saved, because this name has since been resumed in another browser.",
        )
    if len(answer.ratings) != len(pages[answer.page].systems):
        raise HTTPException(HTTPStatus.UNPROCESSABLE_CONTENT, "Rate every sound.")


def _save_answer(session_store: ListenerSessionStore, answer: Answer) -> None:
    if not session_store.save_answer(answer.listener, answer.page, answer.ratings, answer.comment):
        raise HTTPException(
            HTTPStatus.CONFLICT, "You had already saved that page. Your first ratings are kept."
        )
