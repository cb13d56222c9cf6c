# For ./dev test-mongodb 6.0.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mongodb=6.0
