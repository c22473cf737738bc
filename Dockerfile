# `docker build .` compiles from source. With `--build-arg BINARIES=prebuilt`, the context is a
# directory that holds static `cache-node` and `cache-operator`, and no base image is pulled.
ARG BINARIES=compiled

FROM rust:1.95-bookworm AS compiled
WORKDIR /src
COPY . .
RUN scripts/build-static /

FROM scratch AS prebuilt
COPY cache-node cache-operator /

FROM ${BINARIES} AS binaries

FROM scratch
COPY --from=binaries /cache-node /cache-operator /
# A number, so that the kubelet can check `runAsNonRoot`.
USER 65532:65532
ENTRYPOINT ["/cache-node"]
