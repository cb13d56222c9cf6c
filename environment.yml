# The tools that ./dev installs. RocksDB must be the version that the librocksdb-sys crate bundles.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mongodb=8.3.7
  - rocksdb=11.8.1=*default*
  - libclang
  - make
  - openssl
  - libpq
  - postgresql
  - python=3.12
  - psycopg
  - pip
  - kubernetes-client
  - kubernetes-helm
  - kubernetes-server
  - etcd
  - openjdk=21
