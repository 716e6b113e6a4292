"""The local web page of `dryrig serve`, and the capture of fixtures from live answers."""
