"""What `model.preset` stands for: each preset is a table of settings."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "encoder": "trainer.model.encoders:RecencyPools",
        "query_tower": "trainer.model.towers:ResidualTower",
        "item_tower": "trainer.model.towers:IdentityTower",
        "temperature": 0.14,
        "dropout": True,
        "half_trust": 8,
        "trend": True,
        "masks_seen": True,
        "warm_frequencies": True,
        "shuffled": True,
        "rescore": True,
    },
    "paper": {  # Yi et al., RecSys 2019
        "encoder": "trainer.model.encoders:MeanPool",
        "query_tower": "trainer.model.towers:PerceptronTower",
        "item_tower": "trainer.model.towers:PerceptronTower",
        "temperature": 0.07,
        "dropout": False,
        "half_trust": 0,
        "trend": False,
        "masks_seen": False,
        "warm_frequencies": False,
        "shuffled": False,
        "rescore": False,
    },
}
