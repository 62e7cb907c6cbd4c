# From the top folder:
#
#   docker build -f packaging/Dockerfile --target server -t kproducer-postgres .
#   docker build -f packaging/Dockerfile --target gateway -t kproducer-gateway .
ARG POSTGRES=18

FROM postgres:${POSTGRES}-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends build-essential pkg-config \
    postgresql-server-dev-$PG_MAJOR libc-ares-dev libcurl4-openssl-dev libkrb5-dev liblz4-dev libpq-dev \
    libsnappy-dev libssl-dev libzstd-dev zlib1g-dev
COPY . /source
RUN make -C /source clean && make -C /source -j"$(nproc)" install DESTDIR=/installed

# PostgreSQL's own image, with the extension preloaded in each cluster that it creates.
FROM postgres:${POSTGRES}-bookworm AS server
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libc-ares2 libcurl4 \
    libgssapi-krb5-2 libkrb5-3 liblz4-1 libpq5 libsnappy1v5 libssl3 libzstd1 zlib1g && rm -rf /var/lib/apt/lists/*
COPY --from=build /installed /
RUN echo "shared_preload_libraries = 'kproducer'" >> /usr/share/postgresql/postgresql.conf.sample

FROM server AS gateway
USER postgres
ENV PGHOST=/var/lib/postgresql/gateway
STOPSIGNAL SIGTERM
HEALTHCHECK --interval=5s --start-period=1m CMD ["pg_isready", "-q"]
ENTRYPOINT ["kproducer-gateway"]
CMD ["/etc/kproducer/gateway.properties", "/var/lib/postgresql/gateway"]
