# A task image in the shape of SWE-bench's: a repository in /testbed, and a Python that only ~/.bashrc activates.
ARG BASE=python:3.13
FROM $BASE
RUN python3 -m venv /opt/env && echo '. /opt/env/bin/activate' >> /root/.bashrc
WORKDIR /testbed
COPY stats.py test_stats.py requirements.txt ./
RUN git init --quiet && git add . && git -c user.name=task -c user.email=task@example.com commit --quiet --message 'Add median'
