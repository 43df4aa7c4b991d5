# An image with tillerman, kubectl and Helm, for whatever runs Terraform. See docs/guides/install.md.

# The three programs are static, so any Linux image that has `sh` can be the base.
ARG BASE=alpine:3.22

# Rust's Alpine image targets musl, so its builds are static.
FROM rust:1.95-alpine AS tillerman
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY . .
RUN cargo build --locked --release

FROM alpine:3.22 AS downloads
ARG TARGETARCH
ARG KUBECTL_VERSION=1.34.3
ARG HELM_VERSION=3.19.0
SHELL ["/bin/ash", "-eo", "pipefail", "-c"]
RUN apk add --no-cache curl
WORKDIR /downloads
RUN url="https://dl.k8s.io/release/v$KUBECTL_VERSION/bin/linux/$TARGETARCH/kubectl" \
 && curl -fsSL -o kubectl "$url" \
 && echo "$(curl -fsSL "$url.sha256")  kubectl" | sha256sum -c - \
 && chmod 755 kubectl
RUN url="https://get.helm.sh/helm-v$HELM_VERSION-linux-$TARGETARCH.tar.gz" \
 && curl -fsSLO "$url" \
 && curl -fsSL "$url.sha256sum" | sha256sum -c - \
 && tar -xzf helm-*.tar.gz -o --strip-components=1 "linux-$TARGETARCH/helm"

FROM $BASE
COPY --from=downloads /downloads/kubectl /downloads/helm /usr/local/bin/
COPY --from=tillerman /source/target/release/tillerman /usr/local/bin/
