"""The small JSON file that a stage writes last, to say what its output holds."""

import json
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from configs.errors import UserError
from transforms.storage import files


class Record(BaseModel):
    """Subclasses add fields, and raise `format` when older code could no longer read them."""

    model_config = ConfigDict(ser_json_inf_nan="constants", use_attribute_docstrings=True)

    format: ClassVar[int] = 1

    @staticmethod
    def migrate(content: dict[str, Any]) -> None:
        """Brings the JSON of an older format up to date. See `migrations`."""

    @staticmethod
    def path(output: str) -> str:
        """Where it stands, for a record of which an output folder has one."""
        raise NotImplementedError

    @classmethod
    def latest(cls, output: str) -> Self | None:
        return cls.read(cls.path(output))

    def as_json(self) -> bytes:
        return to_json({"format": self.format, **json.loads(self.model_dump_json())}, indent=1)

    def write(self, path: str) -> None:
        files.write(path, self.as_json())

    @classmethod
    def read(cls, path: str) -> Self | None:
        """The record at `path`, or None where none was written yet."""
        if not files.exists(path):
            return None
        try:
            return cls.from_json(files.read(path), path)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{path} is damaged, or towerline did not write it. Restore it from a backup, "
                "or choose another `output`."
            ) from error

    @classmethod
    def from_json(cls, text: bytes, path: str) -> Self:
        content = json.loads(text)
        if content["format"] > cls.format:
            raise UserError(
                f"{path} has format {content['format']}, and this towerline reads up to "
                f"format {cls.format}. Upgrade towerline, or choose another `output`."
            )
        if content["format"] < cls.format:
            cls.migrate(content)
        return cls.model_validate(content)
