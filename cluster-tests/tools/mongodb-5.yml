# A server that is too old to follow, for the test that it is refused.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mongodb=5
