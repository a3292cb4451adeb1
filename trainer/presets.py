"""What `model.preset` stands for: each preset is a table of settings."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "encoder": "trainer.model.encoders:RecencyPools",
        "query_tower": "trainer.model.towers:ResidualTower",
        "item_tower": "trainer.model.towers:IdentityTower",
        "temperature": 0.14,
        "start_scale": 0.025,
        "dense_learning_rate": 0.005,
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
        "start_scale": 0.05,
        "dense_learning_rate": 0.002,
        "dropout": False,
        "half_trust": 0,
        "trend": False,
        "masks_seen": False,
        "warm_frequencies": False,
        "shuffled": False,
        "rescore": False,
    },
}
