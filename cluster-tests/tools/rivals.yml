# What the benchmarks compare against.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mongo-tools
