"""Job execution on local workers or Dask, the job store, and the files of a run directory."""
