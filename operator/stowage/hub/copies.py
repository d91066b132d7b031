"""The folder of one copy of a model. It gets its name only once it is whole."""

import errno
import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

_SIZES = ".stowage-files.json"
# huggingface-hub keeps its notes, and the files that it is still writing, in here.
_CLIENT_FOLDER = ".cache"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@dataclass(frozen=True)
class Copy:
    path: Path

    @property
    def partial(self) -> Path:
        """Where the files are until all are there."""
        return self.path.with_name(f".{self.path.name}.partial")

    def is_whole(self) -> bool:
        try:
            sizes = msgspec.json.decode((self.path / _SIZES).read_bytes(), type=dict[str, int])
            return all((self.path / name).stat().st_size == size for name, size in sizes.items())
        except (FileNotFoundError, NotADirectoryError, ValueError, msgspec.MsgspecError):
            return False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Waits for any other download of this copy, such as another namespace's."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.with_name(f".{self.path.name}.lock").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
            except OSError as error:
                # Lustre may be mounted without locks. A namespace still runs only one Job.
                if error.errno not in _NO_LOCKS:
                    raise
            yield

    def begin(self) -> None:
        """Keeps the whole files of an earlier try, or of a copy that has been damaged."""
        if self.path.exists():
            shutil.rmtree(self.partial, ignore_errors=True)
            self.path.rename(self.partial)
        self.partial.mkdir(exist_ok=True)
        for leftover in list((self.partial / _CLIENT_FOLDER).rglob("*.incomplete")):
            leftover.unlink()

    def bytes_so_far(self) -> int:
        total = 0
        for folder, _, names in os.walk(self.partial):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(folder, name).stat().st_size
        return total

    def finish(self, sizes: Mapping[str, int]) -> None:
        """All is on disk before the rename, so that a power cut leaves no empty files behind it."""
        shutil.rmtree(self.partial / _CLIENT_FOLDER, ignore_errors=True)
        (self.partial / _SIZES).write_text(json.dumps(sizes))
        for path in (*self.partial.rglob("*"), self.partial):
            _sync(path)
        self.partial.rename(self.path)
        _sync(self.path.parent)

    def link_to(self, other: "Copy") -> None:
        """Pins a branch or tag to a commit's copy. A link that is there already is never moved."""
        with suppress(FileExistsError):
            self.path.symlink_to(other.path.name)

    def linked_name(self) -> str | None:
        return self.path.readlink().name if self.path.is_symlink() else None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
