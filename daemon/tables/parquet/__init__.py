"""Parquet files, and folders of them. Only these modules import pyarrow, which is slow to load."""
