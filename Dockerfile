# A Dataflow worker with towerline installed. Its Python and Beam must be the launcher's versions.
#   docker build -t IMAGE . && docker push IMAGE
#   python -m pipeline CONFIG --runner=DataflowRunner --sdk_container_image=IMAGE ...
FROM python:3.11-slim

COPY --from=apache/beam_python3.11_sdk:2.79.0 /opt/apache/beam /opt/apache/beam

COPY . /towerline
# Workers read the log, so they need the extra for Delta tables.
RUN pip install --no-cache-dir --constraint /towerline/requirements.lock '/towerline[delta]'

# A worker may import TensorFlow before it imports towerline, which would otherwise set this.
ENV TF_USE_LEGACY_KERAS=1

ENTRYPOINT ["/opt/apache/beam/boot"]
