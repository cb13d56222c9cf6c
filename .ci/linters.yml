# The tools that ./dev lint adds to Rust's own.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - ruff
  - shellcheck
