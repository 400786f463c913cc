description: The S3 server of these tests. scripts/install-s3 runs this
steps:
  seaweedfs:
    packages: [seaweedfs=4.18]
