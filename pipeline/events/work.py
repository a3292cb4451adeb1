"""What every step of one preprocessing run knows. It is small, as each step gets a copy."""

import time
from dataclasses import dataclass, field

from configs.config import Config
from configs.section import fingerprint
from configs.sections.tables import Feature, Users
from pipeline.events.blocklist import Blocklist
from transforms.storage.events import Withdrawal
from transforms.storage.store import Store


@dataclass(frozen=True)
class Work:
    config: Config
    run: str
    blocklist: Blocklist
    settings: dict[str, str]
    withdrawals: tuple[Withdrawal, ...] = ()
    accepts_catalogue: bool = False
    is_distributed: bool = False  # whether the workers are other processes
    clock: int = field(default_factory=lambda: int(time.time() * 10**6))  # as the run began

    @property
    def timezone(self) -> str:
        """Where days end. Events without times all fall on one day in UTC."""
        return self.config.log.timezone if self.config.log.time else "UTC"

    @property
    def store(self) -> Store:
        return Store(self.config.output)

    @property
    def draft(self) -> str:
        """Where the job leaves the next manifest."""
        return self.store.path(self.name("index/manifest", ending=".json"))

    def name(self, stem: str, *identity: object, ending: str = ".parquet") -> str:
        """A name that no other run uses, and that a retried bundle arrives at again."""
        return f"{stem}-{self.run}-{fingerprint(*identity)[:12]}{ending}"


def entity_tables(config: Config) -> dict[str, Users | None]:
    return {"users": config.users, "items": config.items}


def features_of(config: Config) -> dict[str, dict[str, Feature]]:
    """By table, for those that have any."""
    features = {name: table.features for name, table in entity_tables(config).items() if table}
    return {
        name: each for name, each in (features | {"context": config.log.context}).items() if each
    }
