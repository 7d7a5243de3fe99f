"""Each rank's place in the job: its parallel indexes and its pipeline stage."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from afterrun.profiles.model import Group


@dataclass(frozen=True)
class Grid:
    """Megatron's order of ranks: tensor parallel varies fastest, then context, data, pipeline."""

    tp: int
    cp: int
    dp: int
    pp: int

    def indexes(self, rank: int) -> tuple[int, int, int]:
        """Data, pipeline and tensor parallel index."""
        replica = rank // (self.tp * self.cp)
        return replica % self.dp, replica // self.dp, rank % self.tp


def grid_of(layout: Mapping[str, int | bool] | None, least_world_size: int) -> Grid | None:
    """`None` if the layout gives no sizes. Raises ValueError if they do not fit the job."""
    names = ("tensor_model", "context", "data", "pipeline_model")
    if not layout or "data_parallel_size" not in layout:
        return None
    grid = Grid(*(layout.get(f"{name}_parallel_size", 1) for name in names))
    size = grid.tp * grid.cp * grid.dp * grid.pp
    if size != max(layout.get("world_size", size), least_world_size):
        world_size = max(layout.get("world_size", 0), least_world_size)
        raise ValueError(
            f"the parallel sizes multiply to {size:,}, but the job has {world_size:,} ranks"
        )
    return grid


def stages(ranks: Iterable[int], groups: Iterable[Group], grid: Grid | None) -> dict[int, int]:
    """A rank's stage is its place in its pipeline. The groups tell that; else the grid does."""
    chains: dict[int, set[int]] = {}
    for group in groups:
        if (group.parallel_name or "").lower().startswith("pp"):
            chain = set(group.ranks).union(*(chains.get(rank, ()) for rank in group.ranks))
            chains |= dict.fromkeys(chain, chain)
    # A pipeline that is described in pieces may have been seen only in part.
    length = grid.pp if grid else max(map(len, chains.values()), default=0)
    told = {
        rank: sorted(chain).index(rank) for rank, chain in chains.items() if len(chain) == length
    }
    if grid and all(grid.indexes(rank)[1] == stage for rank, stage in told.items()):
        return {rank: grid.indexes(rank)[1] for rank in ranks}
    return told
