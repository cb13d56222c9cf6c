# For ./dev test-mongodb 7.0.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mongodb=7.0
