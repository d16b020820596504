FROM rust:1-bookworm AS build
COPY Cargo.toml Cargo.lock /tailfit/
COPY crates /tailfit/crates
RUN cargo install --locked --path /tailfit/crates/testbed --root /out

FROM debian:bookworm-slim
COPY --from=build /out/bin/tailfit-testbed /bin/
USER 65534
