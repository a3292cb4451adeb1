from transforms.cooccurrence.stored import StoredNeighbours

__all__ = ["StoredNeighbours"]
