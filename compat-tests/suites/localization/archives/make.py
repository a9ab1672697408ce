"""Writes the samples of make.sh that come from Python, or imitate tools of Windows and macOS."""

import io
import struct
import sys
import tarfile
import warnings
import zipfile
import zlib
from pathlib import Path

OUT = Path(sys.argv[1])
TEXT = b"spun wool\n" * 20
Date = tuple[int, int, int, int, int, int]


def entry(
    name: str, date: Date = (2020, 2, 3, 4, 5, 6), extra: bytes = b""
) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name, date)
    info.extra = extra
    return info


def zipped(*entries: zipfile.ZipInfo, method: int = zipfile.ZIP_DEFLATED) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, info in enumerate(entries):
            archive.writestr(info, TEXT + b"%d" % number, method)
    return buffer.getvalue()


class Pipe(io.BytesIO):
    """A stream that cannot seek, so that each entry's sizes follow its data."""

    def seek(self, offset: int, whence: int = 0) -> int:
        raise OSError


def streamed(method: int, is_zip64: bool = False) -> bytes:
    pipe = Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, content in [("a", b"PK\x07\x08" + TEXT), ("empty", b""), ("b", TEXT)]:
            info = entry(name)
            info.compress_type = method
            with archive.open(info, "w", force_zip64=is_zip64) as file:
                file.write(content)
    return pipe.getvalue()


def field(tag: int, data: bytes) -> bytes:
    return struct.pack("<HH", tag, len(data)) + data


def write_tar(name: str, *members: tarfile.TarInfo, **global_headers: str) -> None:
    with tarfile.open(OUT / name, "w:gz", pax_headers=global_headers) as archive:
        for info in members:
            archive.addfile(info, io.BytesIO(TEXT))


def member(name: str, headers: dict[str, str]) -> tarfile.TarInfo:
    info = tarfile.TarInfo(name)
    info.size = len(TEXT)
    info.mtime = 1580702707
    info.pax_headers = headers
    return info


warnings.simplefilter("ignore")
ntfs = field(0x000A, struct.pack("<IHH3Q", 0, 1, 24, *[132251763071234567] * 3))
unix = field(0x5455, struct.pack("<Bi", 1, 1500000001))
old_unix = field(0x5855, struct.pack("<ii", 1500000001, 1500000001))
unicode_path = field(
    0x7075, struct.pack("<BI", 1, zlib.crc32(b"caf\x82")) + "café".encode()
)
times = zipped(
    entry("ntfs", extra=ntfs),
    entry("ntfs-then-unix", extra=ntfs + unix),
    entry("macos", extra=old_unix),
    entry("no-date", (1980, 0, 0, 0, 0, 0)),
    entry("overflowing", (2020, 2, 31, 25, 0, 0)),
    entry("skipped-hour", (2020, 3, 29, 2, 30, 0)),
    entry("repeated-hour", (2020, 10, 25, 2, 30, 0)),
)
backslashes = zipped(entry("bin\\tool"), entry("empty\\"), entry("mixed/a\\b"))
code_page = zipped(entry("cafX"), entry("YYYY")).replace(b"cafX", b"caf\x82")
samples = {
    "times.zip": times,
    "times.jar": times,
    "windows-backslashes.zip": backslashes,
    "windows-backslashes.jar": backslashes,
    "windows-code-page.zip": code_page.replace(b"YYYY", "羊睐".encode("gbk")),
    "windows-code-page.jar": code_page,
    "windows-unicode-path.zip": zipped(entry("cafX", extra=unicode_path)).replace(
        b"cafX", b"caf\x82"
    ),
    "windows-same-names.zip": zipped(entry("cafX"), entry("cafY"))
    .replace(b"cafX", b"caf\x82")
    .replace(b"cafY", b"caf\x8a"),
    "macos-finder.zip": zipped(
        entry("a", extra=old_unix), entry("__MACOSX/._a", extra=old_unix)
    ),
    "python-twice.zip": zipped(
        entry("a"), entry("b"), entry("a"), entry("/abs"), entry("./c//d")
    ),
    "python-bzip2.zip": zipped(entry("a"), entry("b"), method=zipfile.ZIP_BZIP2),
    "python-pipe.zip": streamed(zipfile.ZIP_DEFLATED),
    "python-pipe-64.zip": streamed(zipfile.ZIP_DEFLATED, is_zip64=True),
    "python-pipe-stored.zip": streamed(zipfile.ZIP_STORED),
    "python-zipapp.zip": b"#!/usr/bin/env python3\n" + zipped(entry("__main__.py")),
    "executable.jar": b"#!/bin/sh\n" + zipped(entry("a")),
    "late-manifest.jar": zipped(entry("a"), entry("META-INF/MANIFEST.MF")),
    "cut-short.zip": zipped(entry("a"), entry("b"))[:60],
}
for sample_name, sample in samples.items():
    (OUT / sample_name).write_bytes(sample)

write_tar(
    "python.tar.gz", member("é\nx", {"mtime": "1580702707.5"}), member("a" * 120, {})
)
write_tar(
    "python-global.tgz",
    member("a", {}),
    member("b", {"mtime": "7"}),
    mtime="1500000001",
)
# The tar of macOS stores extended attributes, whose values may have any bytes.
attributes = {
    "SCHILY.xattr.com.apple.provenance": "\x01\n\n13 path=no\n",
    "path": "right",
}
write_tar("macos-attributes.tgz", member("._right", {}), member("wrong", attributes))
