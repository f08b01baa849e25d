# An image that starts warm. `docker build` sees no GPU, so it imports a bundle that CI made on one.
# The base image has the application in /app, its OpenCL loader, and clstash.
FROM acme/app-base
WORKDIR /app
COPY kernels kernels
COPY ci.key.pub kernels.tar.zst ./
ENV CLSTASH_TRUSTED_KEYS=/app/ci.key.pub

# Root owns the cache and only root can write it, so any user may load from it. Leave it out of the
# `chmod g=u` that images for OpenShift apply.
RUN clstash cache import kernels.tar.zst --dir /opt/clstash && chmod -R a+rX /opt/clstash
ENV CLSTASH_READ_DIRS=/opt/clstash

# clstash and the driver write below the home directory, and an arbitrary user has none.
ENV HOME=/tmp
USER 10001

# There is no HEALTHCHECK of the cache. On a host with another driver the bundle's entries don't fit,
# and the application is healthy all the same: it compiles once.
CMD ["clstash", "run", "--", "./application"]
