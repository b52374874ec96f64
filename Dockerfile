FROM python:3.13-slim

COPY . /src
RUN pip install --no-cache-dir /src && rm -rf /src \
    && useradd --create-home --uid 10001 tdstream \
    && install -d -o tdstream /data

USER 10001
ENV TDSTREAM_DATA=/data NUMBA_CACHE_DIR=/home/tdstream/kernels
# Compile now, so that a new container starts in seconds.
RUN python -c "from tdstream_service.evaluator import compile_kernels; compile_kernels()"

VOLUME /data
EXPOSE 8300 1883
ENTRYPOINT ["tdstream"]
CMD ["serve", "--host", "0.0.0.0"]
