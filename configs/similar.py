"""Debiased item-to-item lists."""

from configs.section import Section


class Similar(Section):
    labels: str | None = None
