description: The S3 server of these tests. scripts/install-services runs this
steps:
  seaweedfs:
    packages: [seaweedfs=4.18]
