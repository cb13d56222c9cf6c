# The clients that tests connect with. They are kept apart from the libraries that Tailwater links against.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - buf
  - grpcurl
  - nodejs=26
  - pip
  - prometheus
  - python=3.12
