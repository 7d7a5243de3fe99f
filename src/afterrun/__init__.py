"""afterrun: the morning after a distributed training job."""

__version__ = "0.1.0"
