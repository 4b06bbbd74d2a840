# From the checkout's root: docker build -f deploy/Dockerfile -t purlin .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package purlin && cp target/release/purlin /purlin

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/purlin purlin \
    && install -d -o purlin -g purlin -m 700 /var/lib/purlin
COPY --from=build /purlin /usr/local/bin/purlin

USER 10001:10001
ENV HOME=/var/lib/purlin
WORKDIR /var/lib/purlin
VOLUME /var/lib/purlin
EXPOSE 4141

# tini collects orphans, and passes SIGTERM to Purlin alone, which lets its runs end.
ENTRYPOINT ["tini", "--", "purlin"]
CMD ["server", "-bind=0.0.0.0", "-data-dir=/var/lib/purlin/data"]
