# For solving only. In the project's folder: docker build --file examples/Dockerfile --tag nightly .
FROM python:3.12-slim
WORKDIR /opt/dso-branch
COPY pyproject.toml README.md LICENSE requirements-solve.txt ./
COPY dso_branch ./dso_branch
RUN pip install --no-cache-dir --requirement requirements-solve.txt
RUN pip install --no-cache-dir --no-deps .
RUN dso-branch compile
WORKDIR /data
ENTRYPOINT ["dso-branch"]
