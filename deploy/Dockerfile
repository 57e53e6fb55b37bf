# From the repository's root: docker build -f deploy/Dockerfile -t streamjobs:0.2.0 .
FROM python:3.11-slim

ENV PATH=/opt/streamjobs/bin:$PATH
COPY requirements/runtime.txt /src/
# Faust has no wheel for Arm, and liac-arff none at all. Both build as pure Python, with no compiler.
RUN python -m venv /opt/streamjobs \
    && NO_CYTHON=1 /opt/streamjobs/bin/pip install --no-cache-dir \
        --only-binary :all: --no-binary faust-streaming,liac-arff -r /src/runtime.txt

COPY LICENSE README.md pyproject.toml /src/
COPY streamjobs /src/streamjobs
COPY deploy/with-kernels /opt/streamjobs/bin/
RUN pip install --no-cache-dir --no-deps /src \
    && rm -r /src \
    && with-kernels python -c "import streamjobs.agents.kernels as k; k.load_all_kernels()"

# Only /tmp is written to. Off loopback, the page and queries stay shut until http.token is set.
USER 10001:10001
ENV STREAMJOBS_HTTP__HOST=0.0.0.0
EXPOSE 6066
ENTRYPOINT ["with-kernels", "streamjobs"]
CMD ["run", "/etc/streamjobs/job.toml"]
