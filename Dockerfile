# The NVIDIA container toolkit supplies libnvidia-ml.so.1. docs/install.md has the run command.

# The runtime's glibc must be no older than the builder's. Alpine's musl cannot load NVML.
ARG BUILDER=docker.io/library/rust:1-slim-bookworm
ARG RUNTIME=docker.io/library/debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/src/target \
    cargo build --profile dist --locked && cp target/dist/gpulogd /gpulogd

FROM ${RUNTIME}
RUN groupadd --gid 9835 gpulogd \
    && useradd --uid 9835 --gid 9835 --no-log-init --home-dir /nonexistent --shell /usr/sbin/nologin gpulogd \
    && install -d -o 9835 -g 9835 -m 0750 /var/log/gpulogd
COPY --from=build /gpulogd /usr/local/bin/gpulogd

# Variables, so that the health check finds the same directory as the recorder.
ENV GPULOGD_LOG_DIR=/var/log/gpulogd \
    GPULOGD_MAX_TOTAL_SIZE=5GB \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=utility
# A number, which still works when the host's /etc/passwd is mounted for its user names.
USER 9835:9835
VOLUME /var/log/gpulogd
# Nothing listens unless GPULOGD_LISTEN is set. nvidia_gpu_exporter uses this port too.
EXPOSE 9835
# The driver gets two minutes to initialise.
HEALTHCHECK --interval=60s --timeout=10s --start-period=130s CMD ["gpulogd", "status"]
ENTRYPOINT ["gpulogd"]
