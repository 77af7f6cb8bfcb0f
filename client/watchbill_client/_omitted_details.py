"""What the Agents SDK leaves out of a span that fails."""

import re
import sys
from typing import Any

from watchbill_client._log import log_errors
from watchbill_client._records import Json, mapping, parse
from watchbill_client._sse import EventSplitter

_REDACTED = "Error details are redacted."
_INCOMPLETE = re.compile(r"terminal event `response\.incomplete`\.(?:.*?\breason='(\w+)')?")


class OmittedDetails:
    """For one span. It is also the listener of a model call's reply, if the OpenAI client is captured."""

    def __init__(self, span: Any) -> None:
        self.call_id = self._exception = ""
        self._response: Json = {}
        self.streamed = False
        self._content, self._splitter = bytearray(), EventSplitter()
        set_error, details = span.set_error, span.span_data

        def noting(error: Any) -> None:
            # The SDK sets the error while it handles the exception. A span has no input if contents are not traced.
            with log_errors():
                if details.input is not None and (exception := sys.exception()):
                    self._exception = f"{type(exception).__name__}: {exception}"
            set_error(error)

        if details.type == "function":
            span.set_error = noting

    def feed(self, chunk: bytes) -> None:
        if not self.streamed:
            self._content += chunk
            return
        for data in self._splitter.feed(chunk):
            if b'"response"' in data:
                self._response = mapping(parse(data).get("response")) or self._response

    def end(self) -> None:
        """Do nothing. The reply is parsed only if its span fails."""

    def error(self, error: Json | None) -> Json | None:
        """Return a span's error with the exception's text put back.

        The span itself is left alone, so that other processors are not given the exception's text.
        """
        data = mapping(mapping(error).get("data"))
        if error and self._exception and str(data.get("error")).endswith(_REDACTED):
            return error | {"data": data | {"error": self._exception}}
        return error

    def response(self, error: Json | None) -> Json:
        """Return what is known of a failed span's response.

        The SDK raises on a response that is incomplete or failed, and keeps only its usage and some words.
        """
        if not error:
            return {}
        if response := self._response or parse(bytes(self._content)):
            return {name: value for name, value in response.items() if name != "output"}
        if found := _INCOMPLETE.search(str(mapping(error.get("data")).get("error"))):
            return {"status": "incomplete", "incomplete_details": {"reason": found[1]}}
        return {}
