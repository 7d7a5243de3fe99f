"""A job as a whole: what its folder holds, whether that changed, and the record of a run."""
