"""The executor behind `--dask`, which runs trials on the workers of a Dask cluster."""
