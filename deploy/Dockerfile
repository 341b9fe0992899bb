# From the top of the source tree: docker build -f deploy/Dockerfile -t gemmd:0.1.0 .

# Tunings that cuBLASLt wins hold for its version only, so match the clients' CUDA.
ARG CUDA_VERSION=13.0.0

FROM nvidia/cuda:${CUDA_VERSION}-devel-ubuntu24.04 AS build
WORKDIR /src
COPY . .
RUN ./build.sh deb

FROM nvidia/cuda:${CUDA_VERSION}-runtime-ubuntu24.04
RUN --mount=from=build,source=/src/build,target=/build \
    apt-get update \
    && apt-get install --yes --no-install-recommends /build/gemmd_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 1000 -g 1000 /run/gemmd /var/lib/gemmd
ENV GEMMD_ADDRESS=unix:/run/gemmd/gemmd.sock GEMMD_CACHE=/var/lib/gemmd/cache.db
USER 1000:1000
HEALTHCHECK CMD ["gemmctl", "--address", "unix:/run/gemmd/gemmd.sock", "status"]
ENTRYPOINT ["gemmd"]
