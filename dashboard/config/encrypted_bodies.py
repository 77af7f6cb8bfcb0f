"""Django keeps large request bodies and uploads in temporary files. These two classes encrypt them."""

from typing import IO, Any

from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler
from django.core.handlers.asgi import ASGIHandler

from dashboard.config.body_limit import Receive
from sessions.infrastructure.encrypted_files import encrypted_spool


class EncryptingASGIHandler(ASGIHandler):
    async def read_body(self, receive: Receive) -> IO[bytes]:
        body = encrypted_spool(settings.FILE_UPLOAD_MAX_MEMORY_SIZE)
        while (message := await receive())["type"] != "http.disconnect":
            body.write(message.get("body", b""))
            if not message.get("more_body"):
                body.seek(0)
                return body
        body.close()
        raise RequestAborted


class EncryptingUploadHandler(FileUploadHandler):
    def new_file(self, *args: Any, **kwargs: Any) -> None:
        super().new_file(*args, **kwargs)
        self.file = encrypted_spool()

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self.file.write(raw_data)

    def file_complete(self, file_size: int) -> "UploadedFile[bytes]":
        self.file.seek(0)
        return UploadedFile(self.file, self.file_name, self.content_type, file_size, self.charset)
