# A Vertex AI custom job with a chief, two workers and two parameter servers. It has never been run.
# Replace IMAGE with the image built from the Dockerfile, and BUCKET with yours. Then:
#   gcloud ai custom-jobs create --region=REGION --display-name=towerline --config=vertex-job.yaml
# Vertex AI sets TF_CONFIG from the pools' order. Without the third pool, training is synchronous.
workerPoolSpecs:
  - replicaCount: 1
    machineSpec: {machineType: n1-highmem-16}
    containerSpec: &trainer
      imageUri: IMAGE
      command: [python, -m, trainer.task]
      args: [gs://BUCKET/shop/config.yaml]
  - replicaCount: 2
    machineSpec: {machineType: n1-standard-16}
    containerSpec: *trainer
  - replicaCount: 2
    machineSpec: {machineType: n1-highmem-16}
    containerSpec: *trainer
