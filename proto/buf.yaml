version: v2
lint:
  use:
    - STANDARD
  # Calls between nodes share a few envelopes, whose contents are versioned inside them.
  ignore_only:
    RPC_REQUEST_RESPONSE_UNIQUE: [tailwater/node]
    RPC_REQUEST_STANDARD_NAME: [tailwater/node]
    RPC_RESPONSE_STANDARD_NAME: [tailwater/node]
breaking:
  use:
    - FILE
