# Puts the image's whole file system in /rootfs. `.ci/build-image` replaces this stage with a local binary.
FROM rust:1-bookworm AS build
WORKDIR /tailfit
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo rustc --locked --release --package tailfit --bin tailfit -- -C target-feature=+crt-static \
 && install -D target/release/tailfit /rootfs/usr/local/bin/tailfit \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /rootfs/etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /rootfs /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["tailfit"]
