"""Mounts a folder as a Mac's disk behaves: names keep their spelling, and match in any case or Unicode form."""

import os
import sys
import unicodedata

from fuse import FUSE, Operations

STORE, MOUNT = sys.argv[1:]


def fold(name):
    return unicodedata.normalize("NFD", name.casefold())


def real(path):
    found = STORE
    for part in filter(None, path.split("/")):
        found = os.path.join(found, next((name for name in os.listdir(found) if fold(name) == fold(part)), part))
    return found


def on_real(call):
    return lambda _, path, *arguments: call(real(path), *arguments)


class Disk(Operations):
    chmod, chown, mkdir, open = map(on_real, [os.chmod, os.chown, os.mkdir, os.open])
    readlink, rmdir, unlink, utimens = map(on_real, [os.readlink, os.rmdir, os.unlink, os.utime])

    def getattr(self, path, handle=None):
        stat = os.lstat(real(path))
        return {key: getattr(stat, key) for key in dir(stat) if key.startswith("st_")}

    def readdir(self, path, handle):
        return [".", "..", *os.listdir(real(path))]

    def create(self, path, mode):
        return os.open(real(path), os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(handle, data, offset)

    def truncate(self, path, length, handle=None):
        os.truncate(real(path), length)

    def release(self, path, handle):
        os.close(handle)

    def rename(self, old, new):
        source, target = real(old), real(new)
        os.rename(source, os.path.join(os.path.dirname(target), os.path.basename(new)) if source == target else target)


FUSE(Disk(), MOUNT, nothreads=True, hard_remove=True, entry_timeout=0, attr_timeout=0, negative_timeout=0)
