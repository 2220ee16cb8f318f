"""Tar archives in memory. Nothing is ever extracted to disk."""

import io
import tarfile
from collections.abc import Mapping
from pathlib import Path

from tbsg_lp.errors import FormatError
from tbsg_lp.formats.files import FilePath, atomic_write, compressing, read_bytes

MAX_MEMBERS = 20_000


def read_archive(path: FilePath) -> dict[str, memoryview]:
    """Return each file in a plain, gzip or xz archive."""
    data, members = read_bytes(path), {}
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            for count, member in enumerate(archive, 1):
                if count > MAX_MEMBERS:
                    raise FormatError(f"an archive can have at most {MAX_MEMBERS:,} members")
                if member.isdir():
                    continue
                name, start = member.name.removeprefix("./").lstrip("/"), member.offset_data
                if not member.isfile() or member.issparse() or member.size < 0 or name in members:
                    raise FormatError(f"its member {name!r} is repeated or not a plain file")
                members[name] = memoryview(data)[start : start + member.size]
            end = data[archive.offset : archive.offset + tarfile.BLOCKSIZE]
    except FormatError:
        raise
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise FormatError(f"this is not a tar archive, or it is cut off ({error})") from None
    # tarfile takes a cut between two members for the end, and absent members have a meaning.
    if end != bytes(tarfile.BLOCKSIZE):
        raise FormatError("the archive is cut off or damaged")
    return members


def write_archive(members: Mapping[str, bytes], path: FilePath) -> None:
    """Write a compressed archive, the same bytes every time."""
    suffix = ".xz" if Path(path).suffix.lower() == ".xz" else ".gz"
    with (
        atomic_write(path) as file,
        compressing(file, suffix) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
