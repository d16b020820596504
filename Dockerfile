FROM rust:1-bookworm AS build
COPY Cargo.toml Cargo.lock /tailfit/
COPY crates /tailfit/crates
RUN cargo install --locked --path /tailfit/crates/tailfit --root /out

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/tailfit /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["tailfit"]
