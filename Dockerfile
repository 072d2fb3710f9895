# The two images must have the same C library.
ARG BUILDER=rust:1.95-bookworm
ARG RUNTIME=debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out

FROM ${RUNTIME}
COPY --from=build /out/bin/reselect /usr/local/bin/reselect
# Left to itself, glibc keeps the freed buffers of large lists, in a heap for each thread.
ENV MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=65536
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/reselect"]
CMD ["run"]
