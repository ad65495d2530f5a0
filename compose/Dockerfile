# The worker's image. docs/guides/run-in-containers.md has more.
#
#     docker build -f compose/Dockerfile -t ackwell .                                   # from the source
#     docker build -f compose/Dockerfile -t ackwell --build-arg PROGRAM=prebuilt DIR    # from the file DIR/ackwell

# The base must be Debian or Ubuntu, with a C library no older than the one in the Rust image.
ARG BASE_IMAGE=debian:trixie-slim
ARG RUST_IMAGE=rust:1-slim-trixie
ARG PROGRAM=compiled

FROM ${BASE_IMAGE} AS runtime
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp ackwell
# A worker reads ackwell.toml here, and starts its programs here.
WORKDIR /app
# Numbers, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV ACKWELL_HTTP__LISTEN=0.0.0.0:33333
EXPOSE 33333
HEALTHCHECK --interval=5s --timeout=6s --start-period=2m CMD ["ackwell", "health"]
# tini reaps what programs leave behind, and passes signals to the worker alone, which lets its programs finish.
ENTRYPOINT ["tini", "-s", "--", "ackwell"]
CMD ["worker"]

# The two ways to get the program. Docker's older builder runs even the stages that nothing needs, so their steps wait
# behind ONBUILD until one is chosen.
FROM ${RUST_IMAGE} AS compiled
ONBUILD ARG BIN=ackwell
ONBUILD ARG PROFILE=release
ONBUILD COPY . /source
ONBUILD RUN cd /source \
    && cargo build --locked --profile "$PROFILE" --bin "$BIN" --target-dir /target \
    && mv /target/*/"$BIN" /ackwell \
    && rm -rf /target

FROM runtime AS prebuilt
ONBUILD ARG BIN=ackwell
ONBUILD COPY ${BIN} /ackwell

FROM ${PROGRAM} AS program

FROM runtime
COPY --from=program /ackwell /usr/local/bin/ackwell
