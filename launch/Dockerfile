# From the repository's root:
#   docker build --file launch/Dockerfile --tag descant .
#   docker build --file launch/Dockerfile --target slim --tag descant-slim .

# A front end for --engine-url, without CUDA, SGLang or torch.
FROM ubuntu:24.04 AS slim

# The Python sandbox needs bubblewrap and libseccomp.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates libseccomp2 python3-venv tini \
    && rm -rf /var/lib/apt/lists/*

ENV VIRTUAL_ENV=/opt/descant
ENV PATH=$VIRTUAL_ENV/bin:$PATH
WORKDIR /usr/src/descant
COPY requirements-slim.txt ./
RUN python3 -m venv $VIRTUAL_ENV && pip install --no-cache-dir --no-deps --requirement requirements-slim.txt
COPY pyproject.toml README.md ./
COPY parsers parsers
COPY runtime runtime
RUN pip install --no-cache-dir --no-deps .

ENV HOME=/var/lib/descant
RUN groupadd --gid 10001 descant \
    && useradd --uid 10001 --gid 10001 --home-dir $HOME --create-home --no-log-init descant
USER 10001:10001
WORKDIR $HOME
EXPOSE 30000
ENTRYPOINT ["tini", "--", "descant", "--host=0.0.0.0"]

# The whole server. As the last stage, it is what a build without --target makes.
# SGLang and FlashInfer compile kernels at run time, so this image needs nvcc and CUDA's headers.
# The CUDA version is torch's: cuda-toolkit in constraints.txt.
FROM nvidia/cuda:13.0.3-devel-ubuntu24.04 AS full

# Triton compiles against Python's headers. SGLang binds ranks to NUMA nodes, and NCCL uses ibverbs between nodes.
# The Python sandbox needs bubblewrap and libseccomp.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bubblewrap build-essential ca-certificates ibverbs-providers libnuma1 libseccomp2 numactl \
        python3-dev python3-venv tini \
    && rm -rf /var/lib/apt/lists/*

ENV VIRTUAL_ENV=/opt/descant
ENV PATH=$VIRTUAL_ENV/bin:$PATH
RUN python3 -m venv $VIRTUAL_ENV && pip install --no-cache-dir uv

# The dependencies take 10 GB, so they have a layer that a change to the source leaves alone.
WORKDIR /usr/src/descant
COPY pyproject.toml constraints.txt ./
RUN uv pip install --no-cache --compile-bytecode --constraints constraints.txt --requirements pyproject.toml
COPY README.md ./
COPY parsers parsers
COPY runtime runtime
RUN pip install --no-cache-dir --no-deps .

# Weights, compiled kernels and the SQLite store all go under the home folder, so one volume keeps them.
ENV HOME=/var/lib/descant
RUN groupadd --gid 10001 descant \
    && useradd --uid 10001 --gid 10001 --home-dir $HOME --create-home --no-log-init descant
USER 10001:10001
WORKDIR $HOME
EXPOSE 30000

# As PID 1, Python would miss a SIGTERM that came before its handler was set, and would reap no orphaned compiler.
ENTRYPOINT ["tini", "--", "descant", "--host=0.0.0.0"]
