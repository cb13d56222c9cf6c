FROM rust:1.100-trixie AS build
# The bundled RocksDB's bindings need libclang. The image has the perl and make that OpenSSL and librdkafka need.
RUN apt-get update && apt-get install --yes --no-install-recommends clang libclang-dev
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin tailwater && install -s target/release/tailwater /tailwater

FROM debian:trixie-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 tailwater && useradd --uid 10001 --gid 10001 --no-create-home tailwater \
    && install -d -o tailwater -g tailwater -m 0700 /var/lib/tailwater
COPY --from=build /tailwater /usr/local/bin/tailwater
USER 10001:10001
VOLUME /var/lib/tailwater
# Beyond loopback, so the node starts only with a token, TLS and a secret key, or with --insecure.
ENV TAILWATER_DATA_DIR=/var/lib/tailwater/data \
    TAILWATER_LISTEN=0.0.0.0:7410 \
    TAILWATER_PG_LISTEN=0.0.0.0:7432 \
    TAILWATER_HTTP_LISTEN=0.0.0.0:7480
EXPOSE 7410 7432 7480
ENTRYPOINT ["tailwater"]
CMD ["serve"]
