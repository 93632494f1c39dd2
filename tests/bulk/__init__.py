"""A package, so that `bulk` names this folder and not the benchmark of that name."""
