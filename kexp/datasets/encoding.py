"""Decoding of a text file's bytes."""

import codecs
from typing import cast

lazy from bs4.dammit import UnicodeDammit

from kexp.core.errors import InputError

_DEFAULT_ENCODING_PREFIXES = ("utf-", "cp1252")


def transcode_to_utf8(content: bytes, file_name: str, encoding: str | None) -> bytes:
    """Return the content as UTF-8 for Arrow. ASCII is valid UTF-8, so it needs no copy."""
    if encoding is None and content.isascii():
        return content
    encodings = [encoding] if encoding else []
    decoded = UnicodeDammit(content, encodings, user_encodings=["utf-8", "cp1252"])
    # If all of these fail, the library substitutes characters or another encoding without raising.
    actual = codecs.lookup(cast(str, decoded.original_encoding)).name
    is_expected = (
        actual == codecs.lookup(encoding).name
        if encoding
        else actual.startswith(_DEFAULT_ENCODING_PREFIXES)
    )
    if decoded.contains_replacement_characters or not is_expected:
        raise InputError(
            f"{file_name} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it "
            "as CSV in UTF-8, or name its encoding in data.encoding."
        )
    return cast(str, decoded.unicode_markup).encode()
