"""JSON answers, and the one form that every error takes."""

from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from lately.serve.schemas import Refusal
from lately.serve.store import StoreDown

ERRORS = Refusal, RequestValidationError, ValidationError, HTTPException, StoreDown, Exception


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content, inf_nan_mode="null")


def problem(status: int, field: str | None, message: str) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return Json({"detail": f"{field}: {message}" if field else message, "field": field}, status, headers)


async def as_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return problem(error.status, error.field, error.message)
    if isinstance(error, RequestValidationError | ValidationError):
        return _invalid(error.errors()[0], located=isinstance(error, RequestValidationError))
    if isinstance(error, HTTPException):
        if error.status_code in (400, 413):
            return problem(error.status_code, "body", error.detail)
        return problem(error.status_code, "path", f"{error.detail}. /docs lists the routes.")
    if isinstance(error, StoreDown):
        return problem(503, None, "The store cannot take writes now. Send this again later.")
    return problem(500, None, "The service has failed. Its log says why.")


def _invalid(fault: Any, located: bool) -> Response:
    """`located`: the fault's place begins with `body`, `query` or `path`."""
    cause, place, message = fault.get("ctx", {}).get("error"), fault["loc"][located:], fault["msg"]
    if fault["type"] == "json_invalid":
        return problem(400, "body", f"This is not JSON: {cause}.")
    if isinstance(cause, Refusal):
        place, message = (*place, repr(cause.field[:80])[1:-1]), cause.message
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    return problem(422, field.removeprefix(".") or "body", f"{message.removeprefix('Value error, ')}.")
