"""JSON answers, and the one form that every error takes."""

from collections.abc import Sequence
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from lately.errors import InputError
from lately.serve.schemas import Refusal
from lately.serve.store import StoreDown

ERRORS = InputError, RequestValidationError, ValidationError, HTTPException, StoreDown, Exception


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content, inf_nan_mode="null")


def problem(status: int, field: str | None, message: str) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return Json({"detail": f"{field}: {message}" if field else message, "field": field}, status, headers)


async def as_problem(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return problem(error.status, error.field, error.message)
        case InputError():
            return problem(422, error.field, error.message)
        case RequestValidationError():
            fault = error.errors()[0]
            return _invalid(fault, fault["loc"][1:])  # the first part is "body", "query" or "path"
        case ValidationError():
            fault = error.errors()[0]
            return _invalid(fault, fault["loc"])
        case HTTPException(status_code=400 | 413):
            return problem(error.status_code, "body", error.detail)
        case HTTPException():
            return problem(error.status_code, "path", f"{error.detail}. /docs lists the routes.")
        case StoreDown():
            return problem(503, None, "The store cannot be reached now. Send this again later.")
    return problem(500, None, "The service has failed. Its log says why.")


def _invalid(fault: Any, place: Sequence[int | str]) -> Response:
    """One of pydantic's faults, with its place written as in `history[2].rating`."""
    cause = fault.get("ctx", {}).get("error")
    message = str(cause) if fault["type"] == "value_error" else fault["msg"]
    if fault["type"] == "json_invalid":
        return problem(400, "body", f"This is not JSON: {cause}.")
    if fault["type"] == "list_type":
        message = "Give a list in [ ], even of one"
    if isinstance(cause, Refusal) and cause.field:  # a model's own check, of a name that it lacks
        place = [*place, cause.field]
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    return problem(422, field.removeprefix(".") or "body", f"{message.removesuffix('.')}.")
