"""Files for what is not redacted yet. They are encrypted with AES-256-CTR, which can be read from any position."""

import os
from io import BufferedRandom, BufferedReader, BufferedWriter, RawIOBase
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from sessions.infrastructure.encryption import decrypt, encrypt

_HEADER = b"watchbill-encrypted-1 "
_KEY_BYTES, _BLOCK_BYTES = 32, 16


def encrypted_spool(in_memory: int = 1) -> BufferedRandom:
    """Return a temporary file whose key is held only in memory. It moves to disk once it has more bytes than this."""
    return BufferedRandom(_Encrypted(SpooledTemporaryFile(in_memory), os.urandom(_KEY_BYTES)))


def encrypting(file: IO[bytes]) -> BufferedWriter:
    """Wrap a new file for another process to read. Its first line has its key, encrypted with the data folder's."""
    key = os.urandom(_KEY_BYTES)
    file.write(_HEADER + encrypt(key.hex()).encode() + b"\n")
    return BufferedWriter(_Encrypted(file, key))


def decrypting(file: BufferedReader) -> BufferedReader:
    """Wrap a file that `encrypting` wrote. Any other, such as an earlier release's upload, is read as it is."""
    if not file.peek().startswith(_HEADER):
        return file
    key = decrypt(file.readline().removeprefix(_HEADER).strip().decode())
    return BufferedReader(_Encrypted(file, bytes.fromhex(key)))


class _Encrypted(RawIOBase):
    """The rest of a file, under a key that no other file has. Writing a position twice would weaken the cipher."""

    def __init__(self, file: IO[bytes], key: bytes) -> None:
        self._file, self._key, self._start = file, key, file.tell()

    def readable(self) -> bool:
        return True

    writable = seekable = readable

    def tell(self) -> int:
        return self._file.tell() - self._start

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset + (self._start if whence == os.SEEK_SET else 0), whence) - self._start

    def readinto(self, buffer: Any) -> int:
        plain = self._cipher(self.tell(), self._file.read(len(buffer)))
        buffer[: len(plain)] = plain
        return len(plain)

    def write(self, plain: Any) -> int:
        return self._file.write(self._cipher(self.tell(), plain))

    def close(self) -> None:
        super().close()
        self._file.close()

    def _cipher(self, position: int, data: bytes) -> bytes:
        """Encrypt or decrypt, which are the same in this mode."""
        block, into_block = divmod(position, _BLOCK_BYTES)
        cipher = Cipher(algorithms.AES(self._key), modes.CTR(block.to_bytes(_BLOCK_BYTES))).encryptor()
        cipher.update(bytes(into_block))
        return cipher.update(data)
