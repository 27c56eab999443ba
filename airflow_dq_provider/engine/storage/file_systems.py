"""The few file operations that replacing a folder needs, on a local disk, through Hadoop and through Arrow.

This module is sent whole to Spark Connect servers, so it must import nothing of this package.
"""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

# Linux's AT_FDCWD and RENAME_EXCHANGE: the arguments with which `renameat2` swaps two folders in one step.
_CURRENT_FOLDER, _EXCHANGE = -100, 2
# The URL schemes of the remote file systems that move a folder in one step. Any other is treated as an object store,
# which copies a folder's files one by one.
_SCHEMES_THAT_MOVE_FOLDERS = ("hdfs", "viewfs", "webhdfs", "swebhdfs", "ofs")


class FileInfo(NamedTuple):
    is_folder: bool
    size: int
    modified: int  # The time of the last change, in a unit that differs between file systems.


class FileSystem(Protocol):
    """The file operations that replacing a folder needs.

    A path is a result of `locate`, with `/` and further names added. Every failure is raised as an OSError.
    """

    def locate(self, url: str) -> str: ...

    def moves_folders(self) -> bool:
        """Whether `move` takes a whole folder to its new place in one step."""

    def entries(self, folder: str, prefix: str = "") -> dict[str, FileInfo]:
        """A folder's entries whose names start with `prefix`, by name. A folder that does not exist has none."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, content: bytes) -> None:
        """Write a file, creating any missing folders above it."""

    def move(self, path: str, new_path: str) -> None:
        """Move a file or folder to `new_path`, which must not exist, creating any missing folders above it."""

    def exchange(self, folder: str, other: str) -> bool:
        """Swap two folders in one step. Returns False, and does nothing, where that is not possible."""
        return False

    def delete(self, path: str) -> None:
        """Delete a file, or a folder with all that it holds. A path that does not exist is ignored."""


class LocalFiles(FileSystem):
    def locate(self, url: str) -> str:
        """The local path of a URL, with symbolic links resolved.

        Without that, a write would replace the link and not the folder that it points to.
        """
        return os.path.realpath(url.removeprefix("file://").removeprefix("file:"))

    def moves_folders(self) -> bool:
        return True

    def entries(self, folder: str, prefix: str = "") -> dict[str, FileInfo]:
        found = {}
        with suppress(FileNotFoundError), os.scandir(folder or "/") as listing:
            for entry in (entry for entry in listing if entry.name.startswith(prefix)):
                with suppress(FileNotFoundError):  # Another writer may have just removed the entry.
                    status = entry.stat(follow_symlinks=False)
                    is_folder = entry.is_dir(follow_symlinks=False)
                    found[entry.name] = FileInfo(is_folder, status.st_size, status.st_mtime_ns)
        return found

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def write(self, path: str, content: bytes) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)

    def move(self, path: str, new_path: str) -> None:
        Path(new_path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).rename(new_path)

    def exchange(self, folder: str, other: str) -> bool:
        """Swap two folders with `renameat2`, which Linux supports on its usual local disks but not on NFS."""
        rename = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
        arguments = _CURRENT_FOLDER, os.fsencode(folder), _CURRENT_FOLDER, os.fsencode(other), _EXCHANGE
        return rename is not None and rename(*arguments) == 0

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if Path(path).is_dir() else Path(path).unlink()


class HadoopFiles(FileSystem):
    """The file system of `url`, used through Hadoop in the JVM of Spark's driver, and so with Spark's credentials."""

    def __init__(self, spark: Any, url: str) -> None:
        self._hadoop = spark._jvm.org.apache.hadoop
        self._path = self._hadoop.fs.Path
        self._files = self._path(url).getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
        self.scheme: str = self._files.getUri().getScheme()

    def locate(self, url: str) -> str:
        return str(self._files.makeQualified(self._path(url)).toString()).rstrip("/")

    def moves_folders(self) -> bool:
        return self.scheme in _SCHEMES_THAT_MOVE_FOLDERS

    def entries(self, folder: str, prefix: str = "") -> dict[str, FileInfo]:
        path = self._path(f"{folder}/")
        # A glob filters the names inside the JVM, because passing each entry to Python takes several py4j calls.
        pattern = "".join(each if each.isalnum() else f"\\{each}" for each in prefix) + "*"
        with _as_os_error():
            found = (
                self._files.listStatus(path, self._hadoop.fs.GlobFilter(pattern)) if self._files.exists(path) else ()
            )
            return {
                each.getPath().getName(): FileInfo(each.isDirectory(), each.getLen(), each.getModificationTime())
                for each in found
            }

    def read(self, path: str) -> bytes:
        with _as_os_error(), closing(self._files.open(self._path(path))) as stream:
            return bytes(self._hadoop.io.IOUtils.readFullyToByteArray(stream))

    def write(self, path: str, content: bytes) -> None:
        with _as_os_error(), closing(self._files.create(self._path(path), True)) as stream:
            stream.write(content)

    def move(self, path: str, new_path: str) -> None:
        with _as_os_error():
            self._files.mkdirs(self._path(new_path).getParent())
            if not self._files.rename(self._path(path), self._path(new_path)):
                raise OSError(f"cannot move {path} to {new_path}")

    def delete(self, path: str) -> None:
        with _as_os_error():
            if not self._files.delete(self._path(path), True) and self._files.exists(self._path(path)):
                raise OSError(f"cannot delete {path}")


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise OSError(str(getattr(error, "java_exception", error)).partition("\n")[0]) from error


class ArrowFiles(FileSystem):
    """File operations on HDFS or an object store through pyarrow, which takes credentials from the environment."""

    def __init__(self, url: str) -> None:
        from pyarrow import fs

        self._scheme, _, rest = url.partition("://")
        authority = rest.partition("/")[0]
        self._files, self._root = fs.FileSystem.from_uri(f"{self._scheme.replace('s3a', 's3')}://{authority}/")
        self._start = f"{self._scheme}://{authority}"

    def locate(self, url: str) -> str:
        return url.rstrip("/")

    def moves_folders(self) -> bool:
        return self._scheme in _SCHEMES_THAT_MOVE_FOLDERS

    def entries(self, folder: str, prefix: str = "") -> dict[str, FileInfo]:
        from pyarrow import fs

        return {
            each.base_name: FileInfo(not each.is_file, each.size or 0, each.mtime_ns or 0)
            for each in self._files.get_file_info(fs.FileSelector(self._arrow_path(folder), allow_not_found=True))
            if each.base_name.startswith(prefix)
        }

    def read(self, path: str) -> bytes:
        with self._files.open_input_stream(self._arrow_path(path), compression=None) as stream:
            return bytes(stream.read())

    def write(self, path: str, content: bytes) -> None:
        self._files.create_dir(self._arrow_path(path).rpartition("/")[0])
        with self._files.open_output_stream(self._arrow_path(path), compression=None) as stream:
            stream.write(content)

    def move(self, path: str, new_path: str) -> None:
        self._files.create_dir(self._arrow_path(new_path).rpartition("/")[0])
        self._files.move(self._arrow_path(path), self._arrow_path(new_path))

    def delete(self, path: str) -> None:
        arrow_path = self._arrow_path(path)
        with suppress(FileNotFoundError):
            is_file = self._files.get_file_info(arrow_path).is_file
            (self._files.delete_file if is_file else self._files.delete_dir)(arrow_path)

    def _arrow_path(self, path: str) -> str:
        """Convert a path to Arrow's form, which has no scheme and starts with the bucket."""
        return f"{self._root.rstrip('/')}{path.removeprefix(self._start)}"


def python_files(url: str) -> FileSystem:
    return LocalFiles() if url.startswith("file:") else ArrowFiles(url)


def call_python_files(url: str, method: str, *arguments: Any) -> Any:
    """Run one FileSystem method on a Connect server. An OSError is returned, for the client to raise unchanged."""
    try:
        return getattr(python_files(url), method)(*arguments)
    except OSError as error:
        return error
