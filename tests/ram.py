"""A stand-in for an object store, at ram://. Importing it is what registers it with Beam."""

import hashlib
import io
from itertools import chain

import tensorflow as tf
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem


class Upload(io.BytesIO):
    """It tells its position, cannot seek, and appears once it is closed."""

    def __init__(self, path):
        self.path = path

    def seek(self, *_):
        raise io.UnsupportedOperation

    def close(self):
        if not self.closed:
            with tf.io.gfile.GFile(self.path, "wb") as file:
                file.write(self.getvalue())
        super().close()


class RamFileSystem(LocalFileSystem):
    """Shows TensorFlow's ram:// to Beam, so that both know the scheme, as both know gs://."""

    @classmethod
    def scheme(cls):
        return "ram"

    def split(self, path):
        return tuple(path.rsplit("/", 1))

    def _list(self, prefix):
        """By glob, since a walk of ram:// loses `assets/` beside `assets.extra/`."""
        paths = (tf.io.gfile.glob(prefix.rstrip("/") + "/*" * depth) for depth in range(1, 9))
        return [self.metadata(path) for path in chain(*paths) if not tf.io.gfile.isdir(path)]

    def metadata(self, path):
        return FileMetadata(path, tf.io.gfile.stat(path).length, 1.0)

    def checksum(self, path):
        return hashlib.md5(self.open(path).read()).hexdigest()

    def exists(self, path):
        return tf.io.gfile.exists(path)

    def mkdirs(self, path):
        for depth in range(3, path.count("/") + 2):
            folder = "/".join(path.split("/")[:depth])
            if not self.exists(folder):
                tf.io.gfile.mkdir(folder)

    def create(self, path, *_, **__):
        self.mkdirs(self.split(path)[0])
        return Upload(path)

    def open(self, path, *_, **__):
        with tf.io.gfile.GFile(path, "rb") as file:
            return io.BytesIO(file.read())

    def rename(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            tf.io.gfile.rename(source, target, overwrite=True)

    def delete(self, paths):
        for path in paths:
            tf.io.gfile.remove(path)


def rename_with_contents(source, target, overwrite=False, rename=tf.io.gfile.rename):
    """tf.Transform renames folders, which gs:// can and ram:// cannot."""
    names = tf.io.gfile.listdir(source) if tf.io.gfile.isdir(source) else []
    rename(source, target, overwrite)
    for name in names:
        rename_with_contents(f"{source}/{name}", f"{target}/{name}", overwrite)
