# From the repository's root: docker build --file webhook/Dockerfile --tag admitkit-webhook:0.1.0 .
FROM rust:1.95-slim AS admitkit-webhook-build
COPY . /source
WORKDIR /source
RUN CARGO_PROFILE_RELEASE_LTO=true cargo rustc --release --locked --package admitkit-webhook --bin admitkit-webhook \
      -- -C target-feature=+crt-static \
 && mv target/release/admitkit-webhook /

FROM scratch
COPY --from=admitkit-webhook-build /admitkit-webhook /
USER 65532:65532
EXPOSE 9443 8081
ENTRYPOINT ["/admitkit-webhook"]
