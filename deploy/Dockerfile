# Build it from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.12-slim
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --create-home watchbill && install -d -o watchbill -m 700 /data
USER watchbill
ENV WATCHBILL_HOME=/data WATCHBILL_LOG_FORMAT=json
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["watchbill"]
CMD ["serve", "--host", "0.0.0.0"]
